// The readers among which weft_traffic_read chooses.
#pragma once

#include "fabric/text.h"
#include "flow/traffic.h"

int weft_read_traffic_table(weft_text *text, const weft_fabric *fabric, weft_traffic *traffic);
int weft_read_matrix_market(weft_text *text, weft_traffic *traffic);
int weft_read_monitoring(weft_text *text, weft_traffic *traffic);
