@ Firmware for a Cortex-M7. It reports a sensor's readings through the ITM, and takes commands by interrupt.
        .syntax unified
        .thumb
        .macro function name
        .global \name
        .type \name, %function
\name:
        .endm

        .section .vectors, "a"
        .word 0x20010000, main, 0, hard_fault_handler
        .fill 15, 4, 0
        .word uart_handler

        .text
function main
        bl read_sensor
        bl report
        b main
        .size main, . - main

function read_sensor
        mov r1, #0x40000000
        ldr r0, [r1]
        bx lr
        .size read_sensor, . - read_sensor

function report
        mov r1, #0xe0000000
        str r0, [r1, #4]        @ stimulus port 1
        bx lr
        .size report, . - report

function uart_handler
        push {r4, lr}
        bl parse_command
        pop {r4, pc}
        .size uart_handler, . - uart_handler

function parse_command
        mov r1, #0x20000000
        ldr r1, [r1]
        ldr r0, [r1]            @ the pointer is not checked
        bx lr
        .size parse_command, . - parse_command

function hard_fault_handler
        b hard_fault_handler
        .size hard_fault_handler, . - hard_fault_handler
