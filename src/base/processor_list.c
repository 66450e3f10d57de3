#include "base/processor_list.h"

#include <ctype.h>

#include "base/array.h"

bool weft_processors_read(const char *list, weft_processors *set) {
    for (char *end; isdigit((unsigned char)*list); list = end + 1) {
        long first = strtol(list, &end, 10);
        long last = *end == '-' ? strtol(end + 1, &end, 10) : first;
        if (last < first || last >= WEFT_MOST_PROCESSORS)
            return false;
        for (long number = first; number <= last; number++)
            weft_processors_add(set, (int)number);
        if (*end != ',')
            return !*end;
    }
    return false;
}

char *weft_processors_write(const weft_processors *set) {
    weft_chars list = {0};
    int left = CPU_COUNT_S(sizeof *set, set->sets);
    for (int first = 0, last; left > 0; first = last + 1) {
        while (!weft_processors_have(set, first))
            first++;
        last = first;
        while (weft_processors_have(set, last + 1))
            last++;
        left -= last - first + 1;

        char range[32];
        int length =
            last > first ? sprintf(range, "%d-%d", first, last) : sprintf(range, "%d", first);
        WEFT_EXTEND(list, range, (size_t)length);
        if (left > 0)
            WEFT_PUSH(list, ',');
    }
    WEFT_PUSH(list, '\0');
    return list.items;
}
