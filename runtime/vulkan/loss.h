/* Why slices have no time. The report shows these after a count. */
#pragma once

#define LOSS_UNWANTED "" /* No recorder is attached, so nothing is reported. */
#define LOSS_NO_TIMESTAMPS "GPU slices on a queue that has no timestamps"
#define LOSS_TRANSFER_QUEUE "GPU slices on a transfer-only or video queue"
#define LOSS_DEVICE_GROUP "GPU slices on a group of devices"
#define LOSS_PROTECTED "GPU slices of protected work"
#define LOSS_SHARED_QUEUES "GPU slices in a simultaneous-use buffer that two queues could run"
#define LOSS_SHARED_PASS "GPU slices in a simultaneous-use buffer that continues a pass"
#define LOSS_RUN_AGAIN "GPU slices in a secondary buffer that ran again before they could be read"
#define LOSS_SECONDARY_CONTENTS "GPU labels between the secondary buffers of a pass"
#define LOSS_DEEP_LABELS "GPU labels nested more than 32 deep"
#define LOSS_UNKNOWN_SUBMIT "GPU slices submitted with an unknown extension"
#define LOSS_UNKNOWN_END "GPU passes ended by an unknown extension"
#define LOSS_BACKLOG "GPU slices submitted while too many were unread"
#define LOSS_MEMORY "GPU slices for which there was no memory or query"
