# Reading traffic needs libcsv, and only the weft command does it.
find_library(CSV_LIBRARY csv REQUIRED)
add_library(weft_flow_files STATIC cells.c read.c)
target_link_libraries(weft_flow_files PUBLIC weft m PRIVATE ${CSV_LIBRARY})
