#include "cluster.h"

#include "reply.h"

enum { CRC16_POLYNOMIAL = 0x1021 };

int slot_of(Bytes key) {
    const char *open = memchr(key.data, '{', key.size);
    const char *close = open ? memchr(open, '}', key.size - (size_t)(open - key.data)) : NULL;
    if (close != NULL && close > open + 1) {
        key = (Bytes){open + 1, (size_t)(close - open - 1)};
    }
    uint16_t crc = 0;
    for (size_t i = 0; i < key.size; i++) {
        crc ^= (uint16_t)((unsigned char)key.data[i] << 8);
        for (int bit = 0; bit < 8; bit++) {
            crc = (uint16_t)(crc << 1 ^ (crc >> 15) * CRC16_POLYNOMIAL);
        }
    }
    return crc % SLOT_COUNT;
}

Node *cluster_node(Cluster *cluster, Bytes host, int port) {
    Node **place = &cluster->nodes;
    for (; *place != NULL; place = &(*place)->next) {
        if ((*place)->port == port && compare_bytes(bytes_of((*place)->host), host) == 0) {
            return *place;
        }
    }
    Node *node = *place = PyMem_RawCalloc(1, sizeof(Node) + host.size + 1);
    if (node != NULL) {
        node->link = (Link){.settings = cluster->settings, .descriptor = -1};
        node->port = port;
        memcpy(node->host, host.data, host.size);
    }
    return node;
}

int cluster_connect(Cluster *cluster, Call *call, Node *node) {
    if (node->link.descriptor >= 0) {
        return 0;
    }
    if (call_may_wait(call) < 0) {
        return -1;
    }
    if (cluster->settings->uses_tls && cluster->tls == NULL &&
        (cluster->tls = tls_load(call, &cluster->settings->tls)) == NULL) {
        return -1;
    }
    if (link_open(&node->link, call, node->host, node->port, cluster->tls) < 0) {
        return cluster_give_up(cluster, call, node);
    }
    cluster->connections_made++;
    return 0;
}

/* A server that does not know its own name leaves the host out. */
static Node *named_node(Cluster *cluster, Call *call, Node *sender, Bytes host, int64_t port) {
    if (port <= 0 || port > UINT16_MAX) {
        call_fail(call, FAILURE_PERMANENT, "the cluster names a node that has no port for us");
        return NULL;
    }
    Node *node = cluster_node(cluster, host.size == 0 ? bytes_of(sender->host) : host, (int)port);
    if (node == NULL) {
        out_of_memory(call);
    }
    return node;
}

static int assign(Cluster *cluster, Call *call, int64_t first, int64_t last, Node *owner) {
    if (cluster->owners == NULL &&
        (cluster->owners = (Node **)PyMem_RawCalloc(SLOT_COUNT, sizeof(Node *))) == NULL) {
        return out_of_memory(call);
    }
    for (int64_t slot = Py_MAX(first, 0); slot <= Py_MIN(last, SLOT_COUNT - 1); slot++) {
        cluster->owners[slot] = owner;
    }
    owner->is_retired = false;
    return 0;
}

Node *cluster_follow(Cluster *cluster, Call *call, Node *sender, const redisReply *redirect) {
    /* MOVED <slot> <host>:<port> */
    const char *space = strchr(redirect->str, ' '), *colon = strrchr(redirect->str, ':');
    int64_t slot = 0, port = 0;
    Bytes host = {0}, digits = {0};
    if (space != NULL && colon != NULL && colon > space) {
        host = (Bytes){space + 1, (size_t)(colon - space - 1)};
        digits = bytes_of(colon + 1);
    }
    if (!take_decimal(&host, &slot) || !take_decimal(&digits, &port)) {
        reply_fail(call, redirect);
        return NULL;
    }
    Node *node = named_node(cluster, call, sender, host, port);
    if (node != NULL && reply_has_code(redirect, "MOVED") &&
        assign(cluster, call, slot, slot, node) < 0) {
        return NULL;
    }
    return node;
}

/* Each range is [first slot, last slot, [host, port, ...] of the primary, replicas...]. */
static int take_map(Cluster *cluster, Call *call, Node *sender, const redisReply *map) {
    for (Node *node = cluster->nodes; node != NULL; node = node->next) {
        node->is_retired = true;
    }
    for (size_t i = 0; i < map->elements; i++) {
        const redisReply *range = map->element[i];
        int64_t first, last, port;
        if (reply_length(range) < 3 || !reply_number(range, 0, &first) ||
            !reply_number(range, 1, &last) || !reply_number(range->element[2], 1, &port)) {
            return reply_fail(call, map);
        }
        Node *owner = named_node(cluster, call, sender, reply_string(range->element[2], 0), port);
        if (owner == NULL || assign(cluster, call, first, last, owner) < 0) {
            return -1;
        }
    }
    for (Node *node = cluster->nodes; node != NULL; node = node->next) {
        if (node->is_retired && node != cluster->home) {
            link_close(&node->link);
        }
    }
    return 0;
}

int cluster_learn(Cluster *cluster, Call *call, Node *node) {
    LINK_QUEUE(&node->link, LITERAL("CLUSTER"), LITERAL("SLOTS"));
    redisReply *map = link_flush(&node->link, call) < 0 ? NULL : link_reply(&node->link, call);
    if (map == NULL) {
        return cluster_give_up(cluster, call, node);
    }
    /* A user who may not see the map learns it from redirects, a slot at a time. */
    int status = reply_length(map) == 0 ? 0 : take_map(cluster, call, node, map);
    freeReplyObject(map);
    return status;
}

static void forget_certificates(Cluster *cluster) {
    SSL_CTX_free(cluster->tls);
    cluster->tls = NULL;
}

int cluster_give_up(Cluster *cluster, Call *call, Node *node) {
    if (call->failure == FAILURE_WOULD_WAIT) {
        return -1;
    }
    bool has_answered = node->link.has_answered;
    link_close(&node->link);
    if (call->failure == FAILURE_RAISED) {
        return -1;
    }
    node->link.turn += !has_answered; /* It may have taken the connection only to stay silent. */
    forget_certificates(cluster);     /* The files may have been renewed. */
    for (int slot = 0; cluster->owners != NULL && slot < SLOT_COUNT; slot++) {
        if (cluster->owners[slot] == node) {
            cluster->owners[slot] = NULL;
        }
    }
    if (cluster->home == node) {
        do {
            cluster->home = cluster->home->next == NULL ? cluster->nodes : cluster->home->next;
        } while (cluster->home->is_retired && !cluster->home->is_seed);
    }
    if (cluster->nodes->next == NULL) {
        return -1;
    }
    Call cause = *call;
    return call_fail(call, cause.failure, "node %s:%d: %s", node->host, node->port, cause.message);
}

void cluster_disconnect(Cluster *cluster) {
    for (Node *node = cluster->nodes; node != NULL; node = node->next) {
        link_close(&node->link);
    }
}

void cluster_free(Cluster *cluster) {
    cluster_disconnect(cluster);
    forget_certificates(cluster);
    while (cluster->nodes != NULL) {
        Node *node = cluster->nodes;
        cluster->nodes = node->next;
        PyMem_RawFree(node);
    }
    PyMem_RawFree((void *)cluster->owners);
}
