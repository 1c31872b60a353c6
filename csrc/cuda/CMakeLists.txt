# The masked merge on a GPU, built only where nvcc is found.
include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
endif()
if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 11.8) # the first with sm_89
  pybind11_add_module(_cuda NO_EXTRAS bindings.cpp merge.cu)
  target_include_directories(_cuda PRIVATE ..)
  # sm_80's code runs on every 8.x card but a Jetson's. Later GPUs compile sm_90's PTX.
  # With the runtime linked statically, the module imports where there is no driver.
  set_target_properties(_cuda PROPERTIES
    CUDA_ARCHITECTURES "80-real;87-real;89-real;90" CUDA_RUNTIME_LIBRARY Static CUDA_STANDARD 17)
endif()
