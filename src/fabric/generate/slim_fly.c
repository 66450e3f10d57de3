// The Slim Fly of Besta and Hoefler (SC 2014), which is the graph of McKay, Miller and Siran over
// the field of q elements. With q = 4w + d and d one of -1, 0 and 1, it has 2q^2 switches, each
// with (3q - d) / 2 cables to others, and its diameter is 2.

#include "base/error.h"
#include "fabric/draft.h"
#include "fabric/hostlist.h"
#include "fabric/spec.h"

enum { LARGEST_ORDER = 512 };

// An element is a polynomial, written as a number whose digits in base `prime` are its
// coefficients.
typedef struct {
    int order, prime;
    int power[LARGEST_ORDER], logarithm[LARGEST_ORDER]; // of a primitive element
} field;

// a + times * b.
static int add_multiple(const field *numbers, int a, int times, int b) {
    int sum = 0;
    for (int place = 1; place < numbers->order; place *= numbers->prime)
        sum += (a / place + times * (b / place)) % numbers->prime * place;
    return sum;
}

static int multiply(const field *numbers, int a, int b) {
    if (!a || !b)
        return 0;
    return numbers->power[(numbers->logarithm[a] + numbers->logarithm[b]) % (numbers->order - 1)];
}

// Lists the powers of x, where `overflow` stands for the first that has too many digits. Says
// whether they are all the elements but 0.
static bool list_powers(field *numbers, int overflow) {
    int element = 1, count = 0;
    do {
        numbers->power[count] = element;
        numbers->logarithm[element] = count++;
        int shifted = element * numbers->prime;
        element =
            add_multiple(numbers, shifted % numbers->order, shifted / numbers->order, overflow);
    } while (element > 1 && count < numbers->order - 1);
    return element == 1 && count == numbers->order - 1;
}

// Fails if the order is no power of a prime.
static bool make_field(field *numbers, int order) {
    *numbers = (field){.order = order, .prime = 2};
    while (order % numbers->prime)
        numbers->prime++;
    while (order % numbers->prime == 0)
        order /= numbers->prime;
    for (int overflow = 1; order == 1 && overflow < numbers->order; overflow++) {
        if (list_powers(numbers, overflow))
            return true;
    }
    return false;
}

// Whether this power of the primitive element joins two switches in a column of the first half.
// In the second half, the next power does.
static bool is_generator(int order, int exponent) {
    if (order % 4 != 3)
        return exponent % 2 == 0;
    int turn = (order - 1) / 2;
    return exponent % turn % 2 == 0;
}

// Switch (half, column, row) has the number (half * q + column) * q + row.
static void join_columns(const field *numbers, weft_fabric *draft) {
    int q = numbers->order;
    for (int node = 0; node < 2 * q * q; node++) {
        int half = node / (q * q), row = node % q;
        for (int exponent = 0; exponent < q - 1; exponent++) {
            int step = numbers->power[(exponent + half) % (q - 1)];
            int other = add_multiple(numbers, row, 1, step);
            if (is_generator(q, exponent) && other > row)
                weft_draft_join(draft, node, node - row + other, 0);
        }
    }
}

// The point (x, y) of the first half is joined to each line y = mx + c through it, in the second.
static void join_halves(const field *numbers, weft_fabric *draft) {
    int q = numbers->order;
    for (int line = 0; line < q * q; line++) {
        for (int x = 0; x < q; x++) {
            int y = add_multiple(numbers, multiply(numbers, line / q, x), 1, line % q);
            weft_draft_join(draft, x * q + y, q * q + line, 0);
        }
    }
}

int weft_make_slim_fly(weft_spec *spec, weft_fabric *draft) {
    long q = 0, hosts = 1;
    field numbers;
    WEFT_TRY(weft_spec_whole(spec, "q", 3, LARGEST_ORDER, &q));
    WEFT_TRY(weft_spec_whole(spec, "hosts", 1, WEFT_MAX_HOSTS, &hosts));
    if (!make_field(&numbers, (int)q))
        return weft_spec_fail(spec, "q must be a prime or a power of one, such as 5, 7, 8 or 9");
    long switches = 2 * q * q, degree = (3 * q + (q % 4 == 3)) / 2;
    WEFT_TRY(weft_admit_recipe(spec, switches * hosts, switches, (double)(switches * degree) / 2));
    draft->shape.detours = true;
    weft_draft_switches(draft, "s", switches);
    join_columns(&numbers, draft);
    join_halves(&numbers, draft);
    weft_draft_add_hosts(draft, switches, hosts);
    return WEFT_OK;
}
