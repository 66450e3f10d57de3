#include "base/processor_list.h"

#include <ctype.h>

bool weft_processors_read_in_order(const char *list, weft_ints *numbers) {
    for (char *end; isdigit((unsigned char)*list); list = end + 1) {
        long first = strtol(list, &end, 10);
        long last = *end == '-' ? strtol(end + 1, &end, 10) : first;
        if (last < first || last >= WEFT_MOST_PROCESSORS)
            return false;
        for (long number = first; number <= last; number++)
            WEFT_PUSH(*numbers, (int)number);
        if (numbers->count > WEFT_MOST_PROCESSORS)
            return false;
        if (*end != ',')
            return !*end;
    }
    return false;
}

bool weft_processors_read(const char *list, weft_processors *set) {
    WEFT_SCOPED weft_ints numbers = {0};
    if (!weft_processors_read_in_order(list, &numbers))
        return false;
    for (size_t i = 0; i < numbers.count; i++)
        weft_processors_add(set, numbers.items[i]);
    return true;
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
