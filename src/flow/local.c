#include "flow/local.h"

weft_adapter_load weft_local_load(const double *send_bytes, int sends, const double *receive_bytes,
                                  int receives, double bandwidth) {
    double sent = 0, received = 0;
    for (int i = 0; i < sends; i++)
        sent += send_bytes[i];
    for (int i = 0; i < receives; i++)
        received += receive_bytes[i];
    return (weft_adapter_load){sent / bandwidth, received / bandwidth};
}

void weft_local_rates(weft_adapter_load own, const double *send_bytes,
                      const weft_adapter_load *receivers, int sends, double headroom,
                      double *rates) {
    for (int i = 0; i < sends; i++) {
        double seconds = WEFT_MAX(own.sending, receivers[i].receiving) * (1 + headroom);
        rates[i] = send_bytes[i] > 0 && seconds > 0 ? send_bytes[i] / seconds : INFINITY;
    }
}
