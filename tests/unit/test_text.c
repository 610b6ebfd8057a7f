#include "base/text.h"

#include "unit.h"

#define BAD "\uFFFD"

TEST(only_well_formed_utf8_is_kept)
{
    assert_owned_equal(text_valid("aé日😀\n"), "aé日😀\n");
    assert_owned_equal(text_valid("\xc0\xaf"), BAD BAD);                 /* Overlong. */
    assert_owned_equal(text_valid("\xed\xa0\x80"), BAD BAD BAD);         /* A surrogate. */
    assert_owned_equal(text_valid("\xf4\x90\x80\x80"), BAD BAD BAD BAD); /* Past U+10FFFF. */
    assert_owned_equal(text_valid("a\xe6\x97"), "a" BAD BAD); /* As the kernel cuts names. */
}

TEST(nothing_printable_can_steer_a_terminal)
{
    assert_owned_equal(text_printable("é 日\"'"), "é 日\"'");
    assert_owned_equal(text_printable("\033[2J\n\x7f\xff"), "\\x1b[2J\\x0a\\x7f\\xff");
    assert_owned_equal(text_printable("\xc2\x9b"), "\\xc2\\x9b");
    assert_owned_equal(text_printable((char[]){'\xe2', '\x80', '\xae', 0}), "\\xe2\\x80\\xae");
}

static char *padded(const char *text, size_t width)
{
    char *result;
    size_t size;
    FILE *out = open_memstream(&result, &size);
    text_print_padded(out, text, width);
    fclose(out);
    return result;
}

TEST(long_names_lose_their_middle)
{
    assert_owned_equal(padded("abcdefghijklmnop", 9), "abc...nop");
    assert_owned_equal(padded("abcdefghi", 9), "abcdefghi");
    assert_owned_equal(padded("日\t", 8), "日\\x09  ");
}

TEST(wide_characters_keep_columns_straight)
{
    assert_int_equal(text_width("a日e\u0301"), 4);
    for (size_t width = 4; width < 24; width++) {
        char *text = padded("一二三四五六七八九十", width);
        assert_int_equal(text_width(text), width);
        free(text);
    }
}

TEST(the_shell_reads_a_word_back)
{
    static const char *const words[] = {"plain.rv", "", "a b", "it's", "$HOME *", "~", "a\\\"b"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        char *word = text_shell_word(words[i]), echoed[64] = "";
        char *command = must_format("printf '<%%s>' %s end", word);
        FILE *shell = popen(command, "r");
        assert_non_null(fgets(echoed, sizeof echoed, shell));
        pclose(shell);
        assert_owned_equal(must_format("<%s><end>", words[i]), echoed);
        free(command);
        free(word);
    }
}

int main(void)
{
    text_init();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_well_formed_utf8_is_kept),
        cmocka_unit_test(nothing_printable_can_steer_a_terminal),
        cmocka_unit_test(long_names_lose_their_middle),
        cmocka_unit_test(wide_characters_keep_columns_straight),
        cmocka_unit_test(the_shell_reads_a_word_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
