# The toolchain file of `./dev release`: conda-forge's GCC, with glibc 2.28 as the system.
# TOOLCHAIN is the folder that release/toolchain.py fills, and PROCESSOR is x86_64 or aarch64.
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES TOOLCHAIN PROCESSOR)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR ${PROCESSOR})
set(CMAKE_CXX_COMPILER ${TOOLCHAIN}/host/bin/${PROCESSOR}-conda-linux-gnu-g++)

# Nothing may come from the machine that builds. The header-only libraries serve both processors.
set(CMAKE_FIND_ROOT_PATH ${TOOLCHAIN}/${PROCESSOR} ${TOOLCHAIN}/host ${TOOLCHAIN}/debian/${PROCESSOR})
set(CMAKE_LIBRARY_PATH /usr/lib/${PROCESSOR}-linux-gnu) # within those roots
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)

set(CMAKE_CXX_FLAGS_INIT "-fPIE -fstack-protector-strong -ffunction-sections -fdata-sections -Wno-psabi")
# conda-forge's own specs write an RPATH to the toolchain into everything that is linked.
set(portable_linking "-specs=builtin.specs -static-libstdc++ -static-libgcc -Wl,--as-needed")
set(CMAKE_EXE_LINKER_FLAGS_INIT "${portable_linking} -pie -Wl,--gc-sections,-z,relro,-z,now")
set(CMAKE_SHARED_LINKER_FLAGS_INIT "${portable_linking}")
