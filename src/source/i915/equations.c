#include "source/i915/equations.h"

#include <ctype.h>

#define MAX_NODES 32768
#define MAX_STACK 64
#define MAX_NESTING 32
#define MAX_EQUATION_SIZE 8192
#define MAX_CONDITION_SIZE 1024
#define NO_NODE UINT32_MAX

enum operation {
    /* These give whole numbers. */
    OP_READ,
    OP_TO_WHOLE,
    OP_ADD,
    OP_SUB,
    OP_MUL,
    OP_DIV,
    OP_MUL_DIV,
    OP_MIN,
    OP_AND,
    OP_OR,
    OP_BOTH,
    OP_LEFT,
    OP_RIGHT,
    OP_EQUAL,
    OP_GT,
    OP_GTE,
    OP_LT,
    OP_LTE,
    OP_WHOLE,
    /* And these real ones. */
    OP_REAL,
    OP_TO_REAL,
    OP_FADD,
    OP_FSUB,
    OP_FMUL,
    OP_FDIV,
    OP_FMIN,
    OP_FMAX,
};

struct oa_node {
    enum operation operation;
    uint32_t a, b, c;        /* Earlier nodes. */
    union oa_value constant; /* Or the slot to read. */
    int degree;              /* If all differences double, it doubles this many times. */
};

/* With a real operand, some work on real numbers and cut only the result: `mixed` is how. */
static const struct binary {
    const char *name;
    enum operation operation, mixed;
} binaries[] = {
    {"UADD", OP_ADD, OP_FADD},  {"USUB", OP_SUB, OP_FSUB},  {"UMUL", OP_MUL, OP_FMUL},
    {"UDIV", OP_DIV, OP_DIV},   {"UMIN", OP_MIN, OP_FMIN},  {"AND", OP_AND, OP_AND},
    {"&&", OP_BOTH, OP_BOTH},   {"<<", OP_LEFT, OP_LEFT},   {">>", OP_RIGHT, OP_RIGHT},
    {"UGT", OP_GT, OP_GT},      {"UGTE", OP_GTE, OP_GTE},   {"ULT", OP_LT, OP_LT},
    {"ULTE", OP_LTE, OP_LTE},   {"FADD", OP_FADD, OP_FADD}, {"FSUB", OP_FSUB, OP_FSUB},
    {"FMUL", OP_FMUL, OP_FMUL}, {"FDIV", OP_FDIV, OP_FDIV}, {"FMAX", OP_FMAX, OP_FMAX},
    {"OR", OP_OR, OP_OR},       {"==", OP_EQUAL, OP_EQUAL},
};

struct compiler {
    struct oa_program *program;
    const struct oa_set *set;
    const struct oa_device *device;
    uint32_t *roots; /* For each counter: its node, once `is_begun`; NO_NODE until it is done. */
    bool *is_begun;
    unsigned nesting;
};

static struct oa_node *node_at(const struct compiler *compiler, uint32_t index)
{
    return &compiler->program->nodes.items[index];
}

static bool is_real(const struct compiler *compiler, uint32_t index)
{
    return node_at(compiler, index)->operation >= OP_REAL;
}

static uint32_t add(struct compiler *compiler, struct oa_node node)
{
    vec_push(&compiler->program->nodes, node);
    return (uint32_t)compiler->program->nodes.count - 1;
}

static uint32_t add_whole(struct compiler *compiler, uint64_t value)
{
    return add(compiler, (struct oa_node){OP_WHOLE, .constant.whole = value});
}

static uint32_t convert(struct compiler *compiler, uint32_t index, bool to_real)
{
    struct oa_node from = *node_at(compiler, index);
    if (is_real(compiler, index) == to_real)
        return index;
    if (from.operation == OP_WHOLE)
        return add(compiler,
                   (struct oa_node){OP_REAL, .constant.real = (double)from.constant.whole});
    return add(compiler,
               (struct oa_node){to_real ? OP_TO_REAL : OP_TO_WHOLE, index, .degree = from.degree});
}

static uint32_t add_binary(struct compiler *compiler, const struct binary *binary, uint32_t a,
                           uint32_t b)
{
    bool is_mixed = is_real(compiler, a) || is_real(compiler, b);
    enum operation operation = is_mixed ? binary->mixed : binary->operation;
    struct oa_node node = {.operation = operation};
    node.a = convert(compiler, a, operation >= OP_REAL);
    node.b = convert(compiler, b, operation >= OP_REAL);
    const struct oa_node *left = node_at(compiler, node.a), *right = node_at(compiler, node.b);
    int degree = operation == OP_MUL || operation == OP_FMUL   ? left->degree + right->degree
                 : operation == OP_DIV || operation == OP_FDIV ? left->degree - right->degree
                                                               : MAX(left->degree, right->degree);
    node.degree = MAX(MIN(degree, MAX_STACK), -MAX_STACK);
    /* Cycles times 10^9 pass 64 bits within seconds, which a context can outlast. */
    if (operation == OP_DIV && left->operation == OP_MUL)
        node = (struct oa_node){OP_MUL_DIV, left->a, left->b, node.b, .degree = node.degree};
    return convert(compiler, add(compiler, node), binary->operation >= OP_REAL);
}

/* The words after the bank's name are its index and READ. */
static uint32_t add_read(struct compiler *compiler, const char *bank, char **rest)
{
    const struct {
        const char *name;
        unsigned slot, count;
    } banks[] = {{"GPU_TIME", OA_TIME, 1}, {"GPU_CLOCK", OA_CLOCK, 1},
                 {"A", OA_A, OA_B - OA_A}, {"B", OA_B, 8},
                 {"C", OA_C, 8},           {"PERFCNT", OA_ZERO, 2}};
    char *number = strtok_r(NULL, " \t", rest), *verb = strtok_r(NULL, " \t", rest), *end;
    if (!number || !verb || strcmp(verb, "READ") != 0)
        return NO_NODE;
    uint64_t index = strtoull(number, &end, 10);
    for (size_t i = 0; i < COUNT_OF(banks); i++)
        if (strcmp(banks[i].name, bank) == 0 && !*end && index < banks[i].count)
            return add(compiler,
                       (struct oa_node){OP_READ, .degree = 1,
                                        .constant.whole = MIN(banks[i].slot + index, OA_ZERO)});
    return NO_NODE;
}

static uint32_t add_number(struct compiler *compiler, const char *word)
{
    char *end;
    uint64_t whole = strtoull(word, &end, 0);
    if (!*end)
        return add_whole(compiler, whole);
    double real = strtod(word, &end);
    return *end ? NO_NODE : add(compiler, (struct oa_node){OP_REAL, .constant.real = real});
}

static uint32_t add_equation(struct compiler *compiler, const char *equation);

static uint32_t add_counter(struct compiler *compiler, size_t index)
{
    const struct oa_counter *counter = &compiler->set->counters.items[index];
    if (!compiler->is_begun[index]) {
        compiler->is_begun[index] = true;
        compiler->roots[index] = NO_NODE;
        uint32_t root = add_equation(compiler, counter->equation);
        bool wants_real =
            strcmp(counter->type, "float") == 0 || strcmp(counter->type, "double") == 0;
        compiler->roots[index] = root == NO_NODE ? root : convert(compiler, root, wants_real);
    }
    return compiler->roots[index];
}

static uint32_t add_variable(struct compiler *compiler, const char *name)
{
    uint64_t value;
    if (oa_device_value(compiler->device, name, &value))
        return add_whole(compiler, value);
    for (size_t i = 0; compiler->set && i < compiler->set->counters.count; i++)
        if (strcmp(compiler->set->counters.items[i].symbol, name) == 0)
            return add_counter(compiler, i);
    return NO_NODE;
}

static uint32_t add_operand(struct compiler *compiler, const char *word, char **rest)
{
    if (*word == '$')
        return add_variable(compiler, word + 1);
    if (isdigit((unsigned char)*word))
        return add_number(compiler, word);
    if (strcmp(word, "true") == 0 || strcmp(word, "false") == 0)
        return add_whole(compiler, *word == 't');
    return add_read(compiler, word, rest);
}

static const struct binary *find_binary(const char *word)
{
    for (size_t i = 0; i < COUNT_OF(binaries); i++)
        if (strcmp(binaries[i].name, word) == 0)
            return &binaries[i];
    return NULL;
}

static uint32_t add_equation(struct compiler *compiler, const char *equation)
{
    if (compiler->nesting == MAX_NESTING || strlen(equation) > MAX_EQUATION_SIZE)
        return NO_NODE;
    compiler->nesting++;
    char *copy = must_strdup(equation), *rest = copy;
    uint32_t stack[MAX_STACK], top = NO_NODE;
    size_t depth = 0;
    for (const char *word; (word = strtok_r(NULL, " \t", &rest)); stack[depth++] = top) {
        const struct binary *binary = find_binary(word);
        top = NO_NODE;
        if (compiler->program->nodes.count >= MAX_NODES)
            break;
        if (binary && depth >= 2) {
            depth -= 2;
            top = add_binary(compiler, binary, stack[depth], stack[depth + 1]);
        } else if (!binary && depth < MAX_STACK) {
            top = add_operand(compiler, word, &rest);
        }
        if (top == NO_NODE)
            break;
    }
    free(copy);
    compiler->nesting--;
    return depth == 1 ? top : NO_NODE;
}

/* Gives the nodes their values, of which the constants' never change. */
static void finish(struct oa_program *program)
{
    program->values = must_calloc(program->nodes.count + 1, sizeof *program->values);
    for (size_t i = 0; i < program->nodes.count; i++)
        for (size_t row = 0; row < OA_BATCH; row++)
            program->values[i][row] = program->nodes.items[i].constant;
    vec_each (output, &program->outputs)
        output->values = program->values[output->node];
}

int oa_condition(const char *equation, const struct oa_device *device)
{
    if (!*equation)
        return true;
    if (strlen(equation) > MAX_CONDITION_SIZE)
        return -1;
    struct oa_program program = {0};
    struct compiler compiler = {.program = &program, .device = device};
    uint32_t root = add_equation(&compiler, equation);
    int result = -1;
    if (root != NO_NODE) {
        root = convert(&compiler, root, false);
        finish(&program);
        oa_program_run(&program, &(struct oa_deltas){0}, 1);
        result = program.values[root][0].whole != 0;
    }
    oa_program_free(&program);
    return result;
}

void oa_program_compile(struct oa_program *program, const struct oa_set *set,
                        const struct oa_device *device)
{
    uint32_t roots[OA_MAX_COUNTERS];
    bool is_begun[OA_MAX_COUNTERS] = {0};
    struct compiler compiler = {program, set, device, roots, is_begun, 0};
    *program = (struct oa_program){0};
    for (size_t i = 0; i < set->counters.count; i++) {
        const struct oa_counter *counter = &set->counters.items[i];
        int is_available = oa_condition(counter->availability, device);
        uint32_t root = is_available > 0 ? add_counter(&compiler, i) : NO_NODE;
        if (root != NO_NODE)
            vec_push(&program->outputs,
                     (struct oa_output){counter, is_real(&compiler, root),
                                        node_at(&compiler, root)->degree == 1, .node = root});
        else if (is_available)
            program->unreadable = counter->symbol;
    }
    finish(program);
}

void oa_program_free(struct oa_program *program)
{
    vec_free(&program->outputs);
    vec_free(&program->nodes);
    free(program->values);
    *program = (struct oa_program){0};
}

/* A number below zero wraps, as a difference of whole numbers does. */
static inline uint64_t to_whole(double real)
{
    if (real >= 0)
        return real < 0x1p64 ? (uint64_t)real : UINT64_MAX;
    return real > -0x1p63 ? (uint64_t)(int64_t)real : 0;
}

static inline uint64_t divide(uint64_t a, uint64_t b)
{
    if (!b)
        return 0;
    return (a | b) >> 32 ? a / b : (uint32_t)a / (uint32_t)b;
}

static inline uint64_t multiply_and_divide(uint64_t a, uint64_t b, uint64_t c)
{
    unsigned __int128 product = (unsigned __int128)a * b;
    /* A difference that has wrapped below zero is not a large number. */
    if (product >> 64 && c && !((a | b) >> 63))
        return (uint64_t)(product / c);
    return divide((uint64_t)product, c);
}

#define EACH(operation, field, value)      \
    case operation:                        \
        for (size_t i = 0; i < count; i++) \
            out[i].field = (value);        \
        break

void oa_program_run(struct oa_program *program, const struct oa_deltas *intervals, size_t count)
{
    for (size_t index = 0; index < program->nodes.count; index++) {
        const struct oa_node node = program->nodes.items[index];
        const union oa_value *a = program->values[node.a], *b = program->values[node.b];
        union oa_value *out = program->values[index], *c = program->values[node.c];
        switch (node.operation) {
            EACH(OP_READ, whole, intervals[i].slots[node.constant.whole]);
            EACH(OP_TO_WHOLE, whole, to_whole(a[i].real));
            EACH(OP_ADD, whole, a[i].whole + b[i].whole);
            EACH(OP_SUB, whole, a[i].whole - b[i].whole);
            EACH(OP_MUL, whole, a[i].whole * b[i].whole);
            EACH(OP_DIV, whole, divide(a[i].whole, b[i].whole));
            EACH(OP_MUL_DIV, whole, multiply_and_divide(a[i].whole, b[i].whole, c[i].whole));
            EACH(OP_MIN, whole, MIN(a[i].whole, b[i].whole));
            EACH(OP_AND, whole, a[i].whole & b[i].whole);
            EACH(OP_OR, whole, a[i].whole | b[i].whole);
            EACH(OP_BOTH, whole, a[i].whole && b[i].whole);
            EACH(OP_LEFT, whole, b[i].whole < 64 ? a[i].whole << b[i].whole : 0);
            EACH(OP_RIGHT, whole, b[i].whole < 64 ? a[i].whole >> b[i].whole : 0);
            EACH(OP_EQUAL, whole, a[i].whole == b[i].whole);
            EACH(OP_GT, whole, a[i].whole > b[i].whole);
            EACH(OP_GTE, whole, a[i].whole >= b[i].whole);
            EACH(OP_LT, whole, a[i].whole < b[i].whole);
            EACH(OP_LTE, whole, a[i].whole <= b[i].whole);
            EACH(OP_TO_REAL, real, (double)a[i].whole);
            EACH(OP_FADD, real, a[i].real + b[i].real);
            EACH(OP_FSUB, real, a[i].real - b[i].real);
            EACH(OP_FMUL, real, a[i].real * b[i].real);
            EACH(OP_FDIV, real, b[i].real != 0 ? a[i].real / b[i].real : 0);
            EACH(OP_FMIN, real, MIN(a[i].real, b[i].real));
            EACH(OP_FMAX, real, MAX(a[i].real, b[i].real));
        case OP_WHOLE:
        case OP_REAL:
            break;
        }
    }
}
