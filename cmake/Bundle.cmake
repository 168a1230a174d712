# Run at install time, for the built PROGRAM and MPI MODULES: copies their libraries, and writes the shell
# completions and the glibc that all that needs.
set(prefix "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}")

# The loader's own account, so these are the very libraries that the tests ran with.
execute_process(COMMAND ldd "${PROGRAM}" ${MODULES} OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "=> /[^\n]+ \\(0x" libraries "${listing}")
list(TRANSFORM libraries REPLACE "^=> (.*) \\(0x$" "\\1")
list(FILTER libraries EXCLUDE REGEX "/(lib(c|m|mvec|dl|rt|util|pthread|resolv|cuda)|ld-linux[^/]*)\\.so")

# These open others by name, which the loader does not list.
foreach(library IN LISTS libraries)
  get_filename_component(folder "${library}" DIRECTORY)
  set(opened "")
  if(library MATCHES "/libmkl_core")
    file(GLOB opened "${folder}/libmkl_avx*.so.*" "${folder}/libmkl_def.so.*" "${folder}/libmkl_mc*.so.*"
         "${folder}/libmkl_vml_*.so.*")
  elseif(library MATCHES "/libucs\\.")  # UCX looks for its transports in a folder beside it
    file(GLOB transports "${folder}/ucx/libuc[mst]_*.so.?")
  elseif(library MATCHES "/libcudnn\\.")
    file(GLOB opened "${folder}/libcudnn_*.so.?")
  elseif(library MATCHES "/libnvrtc\\.")
    get_filename_component(folder "${library}" REALPATH)
    get_filename_component(folder "${folder}" DIRECTORY)
    file(GLOB opened "${folder}/libnvrtc-builtins.so.*")
  endif()
  list(APPEND libraries ${opened})
endforeach()

file(MAKE_DIRECTORY "${prefix}/lib/bench")
macro(copy_libraries destination)
  foreach(library ${ARGN})
    get_filename_component(name "${library}" NAME)
    get_filename_component(original "${library}" REALPATH)
    file(INSTALL "${original}" DESTINATION "${CMAKE_INSTALL_PREFIX}/${destination}" RENAME "${name}" MESSAGE_NEVER)
  endforeach()
endmacro()
copy_libraries(lib/bench ${libraries})
copy_libraries(lib/bench/ucx ${transports})

execute_process(COMMAND "${OBJDUMP}" -p "${PROGRAM}" ${MODULES} ${libraries} OUTPUT_VARIABLE headers
                COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "GLIBC_2\\.[0-9]+" versions "${headers}")
list(SORT versions COMPARE NATURAL)
list(GET versions -1 newest)
string(REPLACE GLIBC_ "" newest "${newest}")
file(WRITE "${prefix}/share/doc/bench/REQUIRES" "glibc ${newest} or later\n")
list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${CMAKE_INSTALL_PREFIX}/share/doc/bench/REQUIRES")

foreach(shell bash:bash-completion/completions/bench zsh:zsh/site-functions/_bench)
  string(REPLACE ":" ";" shell "${shell}")
  list(POP_BACK shell place)
  execute_process(COMMAND "${PROGRAM}" completion ${shell} OUTPUT_VARIABLE script COMMAND_ERROR_IS_FATAL ANY)
  file(WRITE "${prefix}/share/${place}" "${script}")
  list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${CMAKE_INSTALL_PREFIX}/share/${place}")
endforeach()
