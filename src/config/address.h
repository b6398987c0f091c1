#pragma once

#include <netinet/in.h>

#include "base/error.h"

struct gt_address {
    union {
        struct sockaddr any;
        struct sockaddr_in four;
        struct sockaddr_in6 six;
    };
    socklen_t size;
};

/* 127.0.0.1:9835, [::1]:9835 or localhost:9835. No name is looked up, since that could block. */
bool gt_parse_address(const char *text, struct gt_address *address, struct gt_error *error);

/* A kind of value like those of values.h: char[GT_CONFIG_NAME_SIZE], checked to be an address. */
bool gt_value_address(const char *value, void *field, struct gt_error *error);
