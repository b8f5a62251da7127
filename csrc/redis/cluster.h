/* The servers that we know of, and which of them holds which slot. A lone server is a cluster
 * that never redirects. */
#ifndef YAAB_REDIS_CLUSTER_H
#define YAAB_REDIS_CLUSTER_H

#include "link.h"

enum { SLOT_COUNT = 16384, NO_SLOT = SLOT_COUNT };

/* The cluster owns its nodes, and keeps each until it is freed itself. */
typedef struct Node {
    struct Node *next;
    Link link;
    bool is_seed;    /* the user named it */
    bool is_retired; /* the latest map does not have it */
    int port;
    char host[];
} Node;

typedef struct {
    const Settings *settings;
    Node *nodes;
    Node *home;    /* is asked when no better node is known */
    Node **owners; /* by slot; NULL until a server redirects us */
    SSL_CTX *tls;
    uint64_t connections_made;
} Cluster;

int slot_of(Bytes key);

/* Finds or adds a node. NULL, with nothing reported, if there is no memory. */
Node *cluster_node(Cluster *cluster, Bytes host, int port);

static inline Node *cluster_owner(const Cluster *cluster, int slot) {
    Node *owner = cluster->owners == NULL || slot == NO_SLOT ? NULL : cluster->owners[slot];
    return owner == NULL ? cluster->home : owner;
}

/* Does nothing if the node is connected. */
int cluster_connect(Cluster *cluster, Call *call, Node *node);

/* The node that a MOVED or an ASK from `sender` names. */
Node *cluster_follow(Cluster *cluster, Call *call, Node *sender, const redisReply *redirect);

/* Asks a connected node for the map of all slots. No link may owe a reply. */
int cluster_learn(Cluster *cluster, Call *call, Node *node);

/* Drops a node that failed the call, so that the next call asks another. Returns -1. */
int cluster_give_up(Cluster *cluster, Call *call, Node *node);

void cluster_disconnect(Cluster *cluster);
void cluster_free(Cluster *cluster);

#endif
