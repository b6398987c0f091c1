/*
 * What api_calls.h is written in. Whoever includes that defines
 *
 *   CALL(name, suffix, version, twin, rules, (parameters), (arguments))
 *
 * The symbol is cu, the name and the suffix; cuGetProcAddress knows it from that version on.
 */
#pragma once

#define PARAMETERS_1(a) a p1
#define PARAMETERS_2(a, ...) a p2, PARAMETERS_1(__VA_ARGS__)
#define PARAMETERS_3(a, ...) a p3, PARAMETERS_2(__VA_ARGS__)
#define PARAMETERS_4(a, ...) a p4, PARAMETERS_3(__VA_ARGS__)
#define PARAMETERS_5(a, ...) a p5, PARAMETERS_4(__VA_ARGS__)
#define PARAMETERS_6(a, ...) a p6, PARAMETERS_5(__VA_ARGS__)
#define PARAMETERS_7(a, ...) a p7, PARAMETERS_6(__VA_ARGS__)
#define PARAMETERS_8(a, ...) a p8, PARAMETERS_7(__VA_ARGS__)
#define PARAMETERS_9(a, ...) a p9, PARAMETERS_8(__VA_ARGS__)
#define PARAMETERS_10(a, ...) a p10, PARAMETERS_9(__VA_ARGS__)
#define PARAMETERS_11(a, ...) a p11, PARAMETERS_10(__VA_ARGS__)

#define ARGUMENTS_1 p1
#define ARGUMENTS_2 p2, ARGUMENTS_1
#define ARGUMENTS_3 p3, ARGUMENTS_2
#define ARGUMENTS_4 p4, ARGUMENTS_3
#define ARGUMENTS_5 p5, ARGUMENTS_4
#define ARGUMENTS_6 p6, ARGUMENTS_5
#define ARGUMENTS_7 p7, ARGUMENTS_6
#define ARGUMENTS_8 p8, ARGUMENTS_7
#define ARGUMENTS_9 p9, ARGUMENTS_8
#define ARGUMENTS_10 p10, ARGUMENTS_9
#define ARGUMENTS_11 p11, ARGUMENTS_10

#define TWELFTH(a, b, c, d, e, f, g, h, i, j, k, chosen, ...) chosen
#define BY_COUNT(stem, ...)                                                                        \
    TWELFTH(__VA_ARGS__, stem##11, stem##10, stem##9, stem##8, stem##7, stem##6, stem##5, stem##4, \
            stem##3, stem##2, stem##1, )

/* As CALL, but with only the types of the parameters. */
#define API(name, suffix, version, twin, rules, ...)                                            \
    CALL(name, suffix, version, twin, rules, (BY_COUNT(PARAMETERS_, __VA_ARGS__)(__VA_ARGS__)), \
         (BY_COUNT(ARGUMENTS_, __VA_ARGS__)))

/* No per-thread variant is older than this version. */
#define TWIN_VERSION(version) ((version) < 7000 ? 7000 : (version))
