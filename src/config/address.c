#include "config/address.h"

#include <arpa/inet.h>
#include <string.h>

#include "base/text.h"
#include "config/config.h"

static bool parse_host(char *host, in_port_t port, struct gt_address *address)
{
    if (*host == '[' && gt_ends_with(host, "]")) {
        host[strlen(host) - 1] = '\0';
        address->six = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = port};
        address->size = sizeof address->six;
        return inet_pton(AF_INET6, host + 1, &address->six.sin6_addr) == 1;
    }
    address->four = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = port};
    address->size = sizeof address->four;
    return inet_pton(AF_INET, strcasecmp(host, "localhost") == 0 ? "127.0.0.1" : host,
                     &address->four.sin_addr) == 1;
}

bool gt_parse_address(const char *text, struct gt_address *address, struct gt_error *error)
{
    char host[GT_CONFIG_NAME_SIZE];
    char *colon = gt_copy(host, sizeof host, text) ? strrchr(host, ':') : NULL;
    uint64_t port = 0;
    if (colon && gt_parse_count(colon + 1, UINT16_MAX, &port, error) && port > 0) {
        *colon = '\0';
        if (parse_host(host, htons((uint16_t)port), address)) {
            return true;
        }
    }
    return gt_fail(error,
                   "'%s' is not an IP address and a port; write 127.0.0.1:9835 for this machine "
                   "alone, or 0.0.0.0:9835 or [::]:9835 for all who can reach it",
                   text);
}

bool gt_value_address(const char *value, void *field, struct gt_error *error)
{
    struct gt_address address;
    return gt_parse_address(value, &address, error) && gt_copy(field, GT_CONFIG_NAME_SIZE, value);
}
