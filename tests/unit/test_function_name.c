/* The symbols are as g++, rustc, go and gfortran wrote them. */
#include "code/symbols/demangle.h"
#include "code/symbols/function_name.h"
#include "unit.h"

#define RUST_METHOD "_ZN4shop3net13Conn$LT$T$GT$4poll17h190cc6b7ef8aa164E"
#define RUST_TRAIT \
    "_ZN58_$LT$shop..net..Conn$LT$T$GT$$u20$as$u20$shop..Handler$GT$6handle17ha8c292eeb9c69294E"
#define RUST_V0_TRAIT "_RNvXs_NtCsbxQjNsTKZZh_4shop3netINtB4_4ConnhENtB6_7Handler6handleB6_"
#define STRING_PARAMETER "_ZN4shop4findERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEEi"

static const struct {
    const char *symbol, *written;
    enum name_match match;
} cases[] = {
    {"parse.constprop.0", "parse", MATCH_EXACT},
    {"parse_all", "parse", MATCH_NONE},
    {"_ZN4shop4Cart4nameB5cxx11Ev", "Cart::name", MATCH_EXACT},
    {"_ZN4shop4Cart4nameB5cxx11Ev", "art::name", MATCH_NONE},
    {"_ZN4shop4Cart4nameB5cxx11Ev", "name", MATCH_LOOSE},
    {"_ZN12_GLOBAL__N_16hiddenEi", "hidden", MATCH_EXACT},
    {"_ZN4shop12_GLOBAL__N_16hiddenEi", "shop::hidden(int)", MATCH_EXACT},
    {"_ZN4shop12_GLOBAL__N_16hiddenEi", "shop::hidden(long)", MATCH_NONE},
    {STRING_PARAMETER, "shop::find(const std::string &, int)", MATCH_EXACT},
    {"_ZNK3BoxIiE3getEv", "Box::get", MATCH_EXACT},
    {"_ZNK3BoxIiE3getEv", "Box<T>::get() const", MATCH_EXACT},
    {"_ZNK3BoxIiE3getEv", "Box<long>::get", MATCH_NONE},
    {"_ZN3BoxIiED2Ev", "Box::~Box", MATCH_EXACT},
    {"_ZN3BoxIiED2Ev", "Box::Box", MATCH_NONE},
    {"_ZN3BoxIiEclEi", "Box::operator()", MATCH_EXACT},
    {"_ZN3BoxIiEixEi", "Box::operator[]", MATCH_EXACT},
    {"_ZN3BoxIiElsIlEEvT_", "Box::operator<<", MATCH_EXACT},
    {"_ZN3BoxIiElsIlEEvT_", "Box::operator<", MATCH_NONE},
    {"_ZN3BoxIiEltIlEEbT_", "Box::operator <", MATCH_EXACT},
    {"_ZNK3BoxIiEcvbEv", "Box::operator bool", MATCH_EXACT},
    {"_ZZ4workvENKUlvE_clEv", "work", MATCH_NONE},
    {RUST_METHOD, "Conn::poll", MATCH_EXACT},
    {RUST_TRAIT, "Conn::handle", MATCH_EXACT},
    {RUST_TRAIT, "Handler::handle", MATCH_EXACT},
    {RUST_TRAIT, "<Conn as Handler>::handle", MATCH_EXACT},
    {RUST_TRAIT, "<Conn as Other>::handle", MATCH_NONE},
    {"_ZN4shop5other43_$LT$impl$u20$shop..net..Conn$LT$u8$GT$$GT$3far17h6694c48685946fa3E",
     "net::Conn::far", MATCH_EXACT},
    {RUST_V0_TRAIT, "shop::net::Conn::handle", MATCH_EXACT},
    {RUST_V0_TRAIT, "<Conn<T> as Handler>::handle", MATCH_EXACT},
    {"_RINvCsbxQjNsTKZZh_4shop5totalhEB2_", "shop::total", MATCH_EXACT},
    {"_RINvCsbxQjNsTKZZh_4shop5totalhEB2_", "shop::total::<u8>", MATCH_EXACT},
    {"_RINvCsbxQjNsTKZZh_4shop5totalReEB2_", "shop::total::<u8>", MATCH_NONE},
    {"_RNCINvNtCsjrHSEGnQ3l9_3std2rt10lang_startuE0CsbxQjNsTKZZh_4shop", "rt::lang_start",
     MATCH_NONE},
    {"main.(*B[go.shape.int_0]).Get", "B.Get", MATCH_EXACT},
    {"main.Map[go.shape.string_0]", "main.Map", MATCH_EXACT},
    {"net/http.(*conn).serve", "http.(*conn).serve", MATCH_EXACT},
    {"net/http.(*conn).serve.func1", "conn.serve", MATCH_NONE},
    {"__solver_MOD_step", "solver::step", MATCH_EXACT},
};

TEST(a_function_is_found_by_what_its_author_would_write)
{
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *signature = demangle_signature(cases[i].symbol);
        struct function_name wanted, name;
        function_name_parse(&wanted, cases[i].written);
        function_name_parse(&name, signature);
        if (function_name_match(&wanted, &name) != cases[i].match)
            fail_msg("'%s' against '%s'", cases[i].written, signature);
        function_name_free(&wanted);

        char *shown = demangle(cases[i].symbol);
        function_name_parse(&wanted, shown);
        if (function_name_match(&wanted, &name) != MATCH_EXACT)
            fail_msg("'%s', as a report shows it, against '%s'", shown, signature);
        function_name_free(&wanted);
        function_name_free(&name);
        free(shown);
        free(signature);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_function_is_found_by_what_its_author_would_write),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
