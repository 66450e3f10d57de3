# Copies HEADERS from under FROM to under TO, where they include each other as weft/..., and writes
# a version that changes whenever any of them does. The engine's parts share one folder there.
set(all "")
foreach(header ${HEADERS})
    file(RELATIVE_PATH name ${FROM} ${header})
    file(READ ${header} text)
    string(REPLACE "#include \"" "#include \"weft/" text "${text}")
    string(REGEX REPLACE "engine/[a-z0-9]+/" "engine/" name "${name}")
    string(REGEX REPLACE "engine/[a-z0-9]+/" "engine/" text "${text}")
    file(WRITE ${TO}/${name} "${text}")
    string(SHA1 all "${all}${text}")
endforeach()
string(SUBSTRING ${all} 0 12 all)
file(WRITE ${TO}/version.h "#define WEFT_MODULE_VERSION \"${RELEASE}-${all}\"\n")
