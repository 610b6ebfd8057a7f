/* How the layer tells the recorder that launched the program that it is at work: one byte in a
 * datagram for each device, to the abstract Unix socket that the variable names. */
#pragma once

#define VULKAN_NOTICE_VARIABLE "REARVIEW_VULKAN_NOTICE"

enum vulkan_notice {
    VULKAN_NOTICE_DEVICE = 'd',
    VULKAN_NOTICE_UNCALIBRATED_DEVICE = 'u',
};
