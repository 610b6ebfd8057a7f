/* Messages are written out byte by byte here, so that a change to the protocol shows. */
#include "target/channel.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/units.h"
#include "base/unix_socket.h"
#include "unit.h"

static struct channel *channel;

static struct inbox {
    size_t count;
    pid_t pid;
    char first_byte;
    int fd, connection;
    bool keeps_connection;
} inboxes[CHANNEL_KIND_END];

static void take(void *context, struct channel_message *message)
{
    struct inbox *inbox = context;
    inbox->count++;
    inbox->pid = message->pid;
    inbox->fd = message->fd;
    inbox->connection = message->connection;
    message->fd = -1;
    if (inbox != &inboxes[CHANNEL_SEGMENT])
        inbox->first_byte = *(const char *)message->body;
    if (inbox->keeps_connection)
        message->connection = -1;
}

static int open_channel(void **state)
{
    (void)state;
    const size_t sizes[CHANNEL_KIND_END] = {0, 4, 1};
    channel = channel_new(1);
    memset(inboxes, 0, sizeof inboxes);
    for (enum channel_kind kind = 0; kind < CHANNEL_KIND_END; kind++)
        assert_int_equal(channel_subscribe(channel, kind, sizes[kind], take, &inboxes[kind]), 0);
    return 0;
}

static int close_channel(void **state)
{
    (void)state;
    channel_free(channel);
    return 0;
}

static int connect_to_channel(void)
{
    struct unix_address to =
        unix_abstract_address("rearview-trace-", channel_address(channel)->socket, 16);
    int client = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);
    assert_int_equal(connect(client, &to.any, to.size), 0);
    return client;
}

static void send_on(int client, bool has_secret, const char *rest, size_t size, int fd)
{
    char secret[32];
    memcpy(secret, channel_address(channel)->secret, sizeof secret);
    secret[31] ^= (char)!has_secret;
    assert_true(unix_send(client, (struct iovec[]){{secret, 32}, {(char *)rest, size}}, 2, fd));
}

static bool is_closed(int client)
{
    return recv(client, &(char){0}, 1, 0) == 0;
}

/* Returns how many messages the handlers have had so far. */
static size_t send_and_serve(bool has_secret, const char *rest, size_t size, int fd)
{
    int client = connect_to_channel();
    send_on(client, has_secret, rest, size, fd);
    channel_serve(channel, 0);
    assert_true(is_closed(client));
    close(client);
    return inboxes[0].count + inboxes[1].count + inboxes[2].count;
}

#define PLAN_REQUEST "\1\0\0\0\0\0\0\0"
#define VULKAN_DEVICE "\2\0\0\0\0\0\0\0"

TEST(the_secret_alone_hands_over_a_segment)
{
    int ends[2];
    assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
    assert_int_equal(send_and_serve(true, BYTES(""), ends[1]), 1);
    assert_int_equal(inboxes[CHANNEL_SEGMENT].pid, getpid());
    assert_int_equal(write(inboxes[CHANNEL_SEGMENT].fd, "x", 1), 1);
    assert_int_equal(read(ends[0], &(char){0}, 1), 1);
}

TEST(each_kind_reaches_its_own_handler)
{
    assert_int_equal(send_and_serve(true, BYTES(PLAN_REQUEST "plan"), -1), 1);
    assert_int_equal(send_and_serve(true, BYTES(VULKAN_DEVICE "v"), -1), 2);
    assert_int_equal(inboxes[CHANNEL_PLAN_REQUEST].first_byte, 'p');
    assert_int_equal(inboxes[CHANNEL_PLAN_REQUEST].fd, -1);
    assert_int_equal(inboxes[CHANNEL_VULKAN_DEVICE].first_byte, 'v');
}

TEST(only_the_vulkan_layer_needs_no_secret)
{
    assert_int_equal(send_and_serve(false, BYTES(""), -1), 0);
    assert_int_equal(send_and_serve(false, BYTES(PLAN_REQUEST "plan"), -1), 0);
    assert_int_equal(send_and_serve(false, BYTES(VULKAN_DEVICE "v"), -1), 1);
}

TEST(a_malformed_message_is_dropped_with_its_descriptor)
{
    int ends[2];
    assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
    assert_int_equal(send_and_serve(true, BYTES(PLAN_REQUEST "pla"), ends[1]), 0);
    assert_int_equal(send_and_serve(true, BYTES(PLAN_REQUEST "plans"), ends[1]), 0);
    assert_int_equal(send_and_serve(true, BYTES("\1\0"), ends[1]), 0);
    assert_int_equal(send_and_serve(true, BYTES("\3\0\0\0\0\0\0\0"), ends[1]), 0);
    close(ends[1]);
    assert_int_equal(read(ends[0], &(char){0}, 1), 0);
}

TEST(a_handler_can_keep_the_connection_for_replies)
{
    struct inbox *inbox = &inboxes[CHANNEL_PLAN_REQUEST];
    inbox->keeps_connection = true;
    int client = connect_to_channel();
    send_on(client, true, BYTES(PLAN_REQUEST "plan"), -1);
    channel_serve(channel, 0);
    assert_int_equal(send(client, "more", 4, 0), 4);
    assert_int_equal(poll(&(struct pollfd){channel_fd(channel), POLLIN, 0}, 1, 0), 0);
    channel_serve(channel, 20 * SECOND);
    assert_int_equal(recv(inbox->connection, (char[8]){0}, 8, 0), 4);
}

TEST(a_silent_connection_has_ten_seconds)
{
    int late = connect_to_channel(), silent = connect_to_channel();
    channel_serve(channel, 5 * SECOND);
    channel_serve(channel, 15 * SECOND);
    send_on(late, true, BYTES(""), -1);
    assert_int_equal(poll(&(struct pollfd){channel_fd(channel), POLLIN, 0}, 1, 0), 1);
    assert_false(is_closed(silent));
    channel_serve(channel, 16 * SECOND);
    assert_int_equal(inboxes[CHANNEL_SEGMENT].count, 1);
    assert_true(is_closed(silent));
}

TEST(connections_past_the_limit_wait_their_turn)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    int silent[512];
    for (size_t i = 0; i < COUNT_OF(silent); i++) {
        silent[i] = connect_to_channel();
        channel_serve(channel, 0);
    }
    send_on(connect_to_channel(), true, BYTES(""), -1);
    channel_serve(channel, 0);
    assert_int_equal(poll(&(struct pollfd){channel_fd(channel), POLLIN, 0}, 1, 0), 0);
    channel_serve(channel, 11 * SECOND);
    assert_int_equal(inboxes[CHANNEL_SEGMENT].count, 0);
    channel_serve(channel, 11 * SECOND);
    assert_int_equal(inboxes[CHANNEL_SEGMENT].count, 1);
    for (size_t i = 0; i < COUNT_OF(silent); i++)
        close(silent[i]);
}

TEST(what_was_sent_is_delivered_at_the_end)
{
    send_on(connect_to_channel(), true, BYTES(""), -1);
    channel_free(channel);
    channel = NULL;
    assert_int_equal(inboxes[CHANNEL_SEGMENT].count, 1);
}

TEST(only_a_command_in_the_scope_is_told_the_secret)
{
    const struct channel_address *address = channel_address(channel);
    struct launch_environment environment = {0};
    channel_export(channel, &environment, true);
    channel_export(channel, &environment, false);
    char *whole = must_format("REARVIEW_RECORDER=%.16s%.32s1", address->socket, address->secret);
    assert_string_equal(environment.settings.items[0], whole);
    whole[strlen("REARVIEW_RECORDER=") + 16] = '\0';
    assert_string_equal(environment.settings.items[1], whole);
    free(whole);
    launch_environment_free(&environment);
}

#define channel_test(name) cmocka_unit_test_setup_teardown(name, open_channel, close_channel)

int main(void)
{
    const struct CMUnitTest tests[] = {
        channel_test(the_secret_alone_hands_over_a_segment),
        channel_test(each_kind_reaches_its_own_handler),
        channel_test(only_the_vulkan_layer_needs_no_secret),
        channel_test(a_malformed_message_is_dropped_with_its_descriptor),
        channel_test(a_handler_can_keep_the_connection_for_replies),
        channel_test(a_silent_connection_has_ten_seconds),
        channel_test(connections_past_the_limit_wait_their_turn),
        channel_test(what_was_sent_is_delivered_at_the_end),
        channel_test(only_a_command_in_the_scope_is_told_the_secret),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
