# Run at install time, for the built PROGRAM and MPI MODULES: copies their libraries, and writes the shell
# completions and the glibc that all that needs.
set(prefix "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}")

# The loader's own account, so these are the very libraries that the tests ran with.
function(add_libraries_of)
  execute_process(COMMAND ldd ${ARGN} OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "=> /[^\n]+ \\(0x" found "${listing}")
  list(TRANSFORM found REPLACE "^=> (.*) \\(0x$" "\\1")
  list(FILTER found EXCLUDE REGEX "/(lib(c|m|mvec|dl|rt|util|pthread|resolv|cuda)|ld-linux[^/]*)\\.so")
  set(libraries ${libraries} ${found} PARENT_SCOPE)
endfunction()
add_libraries_of("${PROGRAM}" ${MODULES})

# These open others by name, which the loader does not list.
foreach(library IN LISTS libraries)
  get_filename_component(folder "${library}" DIRECTORY)
  set(opened "")
  if(library MATCHES "/libmkl_core")
    file(GLOB opened "${folder}/libmkl_avx*.so.*" "${folder}/libmkl_def.so.*" "${folder}/libmkl_mc*.so.*"
         "${folder}/libmkl_vml_*.so.*")
  elseif(library MATCHES "/libucs\\.")  # UCX looks for its transports in a folder beside it
    file(GLOB transports "${folder}/ucx/libuct_*.so.?")
    list(FILTER transports EXCLUDE REGEX "_(cuda|gda)\\.so")  # MPI is given only the host's memory
  elseif(library MATCHES "/libcudnn\\.")
    file(GLOB opened "${folder}/libcudnn_*.so.?")
  elseif(library MATCHES "/libnvrtc\\.")
    get_filename_component(folder "${library}" REALPATH)
    get_filename_component(folder "${folder}" DIRECTORY)
    file(GLOB opened "${folder}/libnvrtc-builtins.so.*")
  endif()
  list(APPEND libraries ${opened})
endforeach()

if(transports)
  add_libraries_of(${transports})
endif()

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

# The loader lists a file once, though it may be asked for by two names: conda's libgomp is a link to LLVM's OpenMP.
string(REGEX MATCHALL "NEEDED +[^\n]+" needed "${headers}")
list(TRANSFORM needed REPLACE "^NEEDED +" "")
list(REMOVE_DUPLICATES needed)
foreach(library IN LISTS libraries)
  get_filename_component(folder "${library}" DIRECTORY)
  get_filename_component(name "${library}" NAME)
  get_filename_component(original "${library}" REALPATH)
  foreach(alias IN LISTS needed)
    get_filename_component(target "${folder}/${alias}" REALPATH)
    if(target STREQUAL original AND NOT EXISTS "${prefix}/lib/bench/${alias}")
      file(CREATE_LINK "${name}" "${prefix}/lib/bench/${alias}" SYMBOLIC)
      list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${CMAKE_INSTALL_PREFIX}/lib/bench/${alias}")
    endif()
  endforeach()
endforeach()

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
