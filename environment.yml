# Everything that `make demo` and `make test` need, for a machine without root.
name: hebbly
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gcc >=16
  - gxx >=16
  - cmake >=4.4
  - make
  - ninja
  - cereal
  - cli11
  - eigen
  - fmt
  - hdf5 >=1.10.7
  - libboost-devel
  - liblzf
  - libmatio
  - libpng
  - libzip
  - nlohmann_json
  - openmpi
  - pagmo-devel
  - tsl_robin_map
  - xbyak
  - xxhash
  - zlib
  # The GPU back end. Kernels built with CUDA 12 run under drivers for 12 and for 13.
  - cuda-version 12.*
  - cuda-cudart-dev
  - cuda-driver-dev
  - cuda-nvrtc-dev
  - cuda-crt
  - libcublas-dev
  # Tests
  - gmock
  - gtest
  - rapidcheck
  - python >=3.10
