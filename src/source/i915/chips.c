#include "source/i915/chips.h"

#include <fnmatch.h>
#include <stdio.h>

#include "base/alloc.h"
#include "source/i915/layout.h"

/* The first match counts. The ids are those of the kernel's include/drm/intel/pciids.h. */
static const struct oa_chip chips[] = {
    {"0[4acd][012]?", "haswell", "hsw", 7, 7, OA_FORMAT_HASWELL},
    {"16[0-3]?", "broadwell", "bdw", 8, 7, OA_FORMAT_GEN8},
    {"22b[0-3]", "cherryview", "chv", 8, 7, OA_FORMAT_GEN8},
    {"@(191[26abde]|1921)", "skylake", "sklgt2", 9, 7, OA_FORMAT_GEN8},
    {"192[367abd]", "skylake", "sklgt3", 9, 7, OA_FORMAT_GEN8},
    {"193?", "skylake", "sklgt4", 9, 7, OA_FORMAT_GEN8},
    {"[015]a8[45]", "broxton", "bxt", 9, 6, OA_FORMAT_GEN8},
    {"@(591[267abcde]|5921|87c0)", "kabylake", "kblgt2", 9, 7, OA_FORMAT_GEN8},
    {"592[367]", "kabylake", "kblgt3", 9, 7, OA_FORMAT_GEN8},
    {"318[45]", "geminilake", "glk", 9, 6, OA_FORMAT_GEN8},
    {"@(3e9[12468ab]|3ea[039]|87ca)", "coffeelake", "cflgt2", 9, 7, OA_FORMAT_GEN8},
    {"3ea[25678]", "coffeelake", "cflgt3", 9, 7, OA_FORMAT_GEN8},
    {"@(9b41|9b[cef]?)", "cometlake", "cflgt2", 9, 7, OA_FORMAT_GEN8},
    {"5a[45]?", "cannonlake", "cnl", 10, 7, OA_FORMAT_GEN8},
    {"8a[57]?", "icelake", "icl", 11, 7, OA_FORMAT_GEN8},
    {"45[457]?", "elkhartlake", "ehl", 11, 7, OA_FORMAT_GEN8},
    {"4e[567]?", "jasperlake", "ehl", 11, 7, OA_FORMAT_GEN8},
    {"@(9a6?|9a70)", "tigerlake", "tglgt1", 12, 7, OA_FORMAT_GEN8},
    {"9a??", "tigerlake", "tglgt2", 12, 7, OA_FORMAT_GEN8},
    {"4c[89]?", "rocketlake", "rkl", 12, 7, OA_FORMAT_GEN8},
    {"490?", "dg1", "dg1", 12, 7, OA_FORMAT_GEN8},
    {"46[89]?", "alderlake_s", "adl", 12, 7, OA_FORMAT_GEN8},
    {"46d?", "alderlake_n", "adl", 12, 7, OA_FORMAT_GEN8},
    {"a78?", "raptorlake_s", "adl", 12, 7, OA_FORMAT_GEN8},
    {"@(46[2abc]?|a7[2a]?)", "alderlake_p", "adl", 12, 7, OA_FORMAT_GEN8},
    {"@(569[345]|56a[56]|56b[01abcd]|56c1)", "dg2", "acmgt1", 12, 8, OA_FORMAT_DG2},
    {"@(569[67]|56a[34]|56b[23])", "dg2", "acmgt2", 12, 8, OA_FORMAT_DG2},
    {"@(569[012]|56a[012]|56b[ef]|56c[02])", "dg2", "acmgt3", 12, 8, OA_FORMAT_DG2},
    {"@(7d4[015]|7d6[07]|b640)", "meteorlake", "mtlgt2", 12, 8, OA_FORMAT_DG2},
    {"7d[5d][15]", "meteorlake", "mtlgt3", 12, 8, OA_FORMAT_DG2},
};

const struct oa_chip *oa_chip_find(uint32_t pci_id)
{
    char id[12];
    snprintf(id, sizeof id, "%04x", pci_id);
    for (const struct oa_chip *chip = chips; chip < chips + COUNT_OF(chips); chip++)
        if (fnmatch(chip->ids, id, FNM_EXTMATCH) == 0)
            return chip;
    return NULL;
}
