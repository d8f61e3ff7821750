#include "daemon/worker/messages.h"

#include <errno.h>
#include <glib.h>
#include <unistd.h>

#define IS_TERMINATED(array) (memchr(array, '\0', sizeof(array)) != NULL)

/* Room for the SCM_RIGHTS message that carries a descriptor. */
typedef union DescriptorSpace {
    char bytes[CMSG_SPACE(sizeof(int))];
    struct cmsghdr header;
} DescriptorSpace;

static bool has_valid_names(const WorkerAnswer *answer)
{
    if (answer->callee >= sizeof answer->text || answer->folded_count > MAX_FOLDED_FUNCTIONS ||
        answer->dwarf_gap >= DWARF_GAP_COUNT)
        return false;
    if (answer->name_count > MAX_ANSWER_NAMES || answer->text[sizeof answer->text - 1] != '\0')
        return false;
    for (size_t i = 0; i < answer->name_count; i++)
        if (MAX(answer->names[i].function, answer->names[i].file) >= sizeof answer->text)
            return false;
    return true;
}

bool worker_answer_is_valid(const WorkerAnswer *answer)
{
    return unwind_rule_is_valid(&answer->rule) && answer->wants < WANTS_LIMIT &&
           IS_TERMINATED(answer->problem) && IS_TERMINATED(answer->debug_link) &&
           has_valid_names(answer) && IS_TERMINATED(answer->build_id) &&
           strspn(answer->build_id, "0123456789abcdef") == strlen(answer->build_id);
}

bool message_send(int socket, const void *bytes, size_t size, int fd)
{
    DescriptorSpace space = {0};
    space.header.cmsg_len = CMSG_LEN(sizeof fd);
    space.header.cmsg_level = SOL_SOCKET;
    space.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&space.header), &fd, sizeof fd);
    struct msghdr message = {
        .msg_iov = &(struct iovec){(void *)bytes, size},
        .msg_iovlen = 1,
        .msg_control = &space,
        .msg_controllen = fd >= 0 ? sizeof space : 0,
    };
    return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) == (ssize_t)size;
}

bool message_receive(int socket, void *bytes, size_t size, int *fd)
{
    DescriptorSpace space;
    struct msghdr message = {
        .msg_iov = &(struct iovec){bytes, size},
        .msg_iovlen = 1,
        .msg_control = &space,
        .msg_controllen = sizeof space,
    };
    if (TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC)) != (ssize_t)size)
        return false;
    if (CMSG_FIRSTHDR(&message))
        memcpy(fd, CMSG_DATA(&space.header), sizeof *fd);
    return true;
}
