/* Counts the instructions in one source's AArch32 trace with OpenCSD, and prints that and the seconds.
 * Usage: opencsd PROTOCOL TRACE CODE ADDRESS REGISTER..., with the registers in the encoder's order. */
#include <opencsd/c_api/opencsd_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static unsigned long long counted;

static ocsd_datapath_resp_t count(const void *context, ocsd_trc_index_t index, uint8_t id,
                                  const ocsd_generic_trace_elem *element) {
    if (element->elem_type == OCSD_GEN_TRC_ELEM_INSTR_RANGE) counted += element->num_instr_range;
    return OCSD_RESP_CONT;
}

static uint8_t *slurp(const char *path, uint32_t *size) {
    FILE *file = fopen(path, "rb");
    fseek(file, 0, SEEK_END);
    uint8_t *bytes = malloc(*size = ftell(file));
    rewind(file);
    return fread(bytes, 1, *size, file) == *size ? bytes : NULL;
}

int main(int argc, char **argv) {
    uint32_t trace_size, code_size, used, r[6] = {0};
    uint8_t *trace = slurp(argv[2], &trace_size), *code = slurp(argv[3], &code_size), id;
    for (int i = 5; i < argc; i++) r[i - 5] = strtoul(argv[i], NULL, 0);
    ocsd_etmv3_cfg v3 = {.reg_ctrl = r[0], .reg_ccer = r[1], .reg_idr = r[2], .reg_trc_id = r[3],
                         .arch_ver = ARCH_V7, .core_prof = profile_CortexA};
    ocsd_ptm_cfg ptm = {.reg_ctrl = r[0], .reg_ccer = r[1], .reg_idr = r[2], .reg_trc_id = r[3],
                        .arch_ver = ARCH_V7, .core_prof = profile_CortexA};
    ocsd_etmv4_cfg v4 = {.reg_configr = r[0], .reg_traceidr = r[1], .reg_idr0 = r[2], .reg_idr1 = r[3],
                         .reg_idr2 = r[4], .reg_idr8 = r[5], .arch_ver = ARCH_V8, .core_prof = profile_CortexA};
    void *config = !strcmp(argv[1], "ETMV3") ? (void *)&v3 : !strcmp(argv[1], "PTM") ? (void *)&ptm : &v4;

    dcd_tree_handle_t tree = ocsd_create_dcd_tree(OCSD_TRC_SRC_SINGLE, 0);
    if (ocsd_dt_create_decoder(tree, argv[1], OCSD_CREATE_FLG_FULL_DECODER, config, &id)) return 1;
    ocsd_dt_add_buffer_mem_acc(tree, strtoull(argv[4], NULL, 0), OCSD_MEM_SPACE_ANY, code, code_size & ~3u);
    ocsd_dt_set_gen_elem_outfn(tree, count, NULL);
    clock_t start = clock();
    for (uint32_t at = 0; at < trace_size; at += used) {
        ocsd_datapath_resp_t said = ocsd_dt_process_data(tree, OCSD_OP_DATA, at, trace_size - at, trace + at, &used);
        if (OCSD_DATA_RESP_IS_FATAL(said)) return 2;
    }
    printf("%llu %f\n", counted, (double)(clock() - start) / CLOCKS_PER_SEC);
}
