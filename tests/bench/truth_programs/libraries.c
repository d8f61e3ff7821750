/*
 * Usage: libraries JOB
 * Repeats one small job for good, in a library that does it in assembly, generated code or fibers.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <cblas.h>
#include <gcrypt.h>
#include <gmp.h>
#include <isa-l/igzip_lib.h>
#include <jpeglib.h>
#include <openssl/evp.h>
#include <openssl/rsa.h>
#include <pcre2.h>
#include <sodium.h>
#include <x264.h>
#include <zstd.h>

#define TEXT_BYTES 2048
#define SIDE 32
#define FIBER_STACK_BYTES (64 << 10)

static unsigned char text[4 * TEXT_BYTES], packed[4 * TEXT_BYTES], unpacked[4 * TEXT_BYTES];

#define REPEAT for (puts("ready"), fflush(stdout);;)

static void run_tls_records(void)
{
    EVP_CIPHER *ciphers[] = {EVP_CIPHER_fetch(NULL, "AES-256-GCM", NULL),
                             EVP_CIPHER_fetch(NULL, "ChaCha20-Poly1305", NULL)};
    EVP_MD *digest = EVP_MD_fetch(NULL, "SHA384", NULL);
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    int size;
    REPEAT
    {
        for (int i = 0; i < 2; i++) {
            EVP_EncryptInit(context, ciphers[i], text, text);
            EVP_EncryptUpdate(context, packed, &size, text, TEXT_BYTES);
        }
        EVP_Digest(text, TEXT_BYTES / 4, packed, NULL, digest, NULL);
    }
}

static void sign_with(EVP_PKEY *key)
{
    EVP_PKEY_CTX *signer = EVP_PKEY_CTX_new(key, NULL), *verifier = EVP_PKEY_CTX_new(key, NULL);
    EVP_PKEY_sign_init(signer);
    EVP_PKEY_verify_init(verifier);
    REPEAT
    {
        size_t size = sizeof packed;
        EVP_PKEY_sign(signer, packed, &size, text, 32);
        for (int i = 0; i < 8; i++)
            EVP_PKEY_verify(verifier, packed, size, text, 32);
    }
}

static void run_rsa(void)
{
    sign_with(EVP_RSA_gen(2048));
}

static void run_ecdsa(void)
{
    sign_with(EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256"));
}

static void run_gcrypt(void)
{
    gcry_cipher_hd_t cipher;
    gcry_check_version(NULL);
    gcry_cipher_open(&cipher, GCRY_CIPHER_AES256, GCRY_CIPHER_MODE_GCM, 0);
    gcry_cipher_setkey(cipher, text, 32);
    REPEAT
    {
        gcry_cipher_setiv(cipher, text, 12);
        gcry_cipher_encrypt(cipher, packed, TEXT_BYTES, text, TEXT_BYTES);
        gcry_md_hash_buffer(GCRY_MD_SHA512, packed, text, TEXT_BYTES / 4);
    }
}

static void run_sodium(void)
{
    if (sodium_init() < 0)
        return;
    REPEAT
    {
        crypto_stream_salsa20_xor(packed, text, TEXT_BYTES, text, text);
        if (crypto_scalarmult(packed, text, text + 32) != 0)
            return;
    }
}

static void run_gmp(void)
{
    mpz_t base, modulus, result;
    mpz_inits(base, modulus, result, NULL);
    mpz_ui_pow_ui(base, 3, 1200);
    mpz_ui_pow_ui(modulus, 7, 700);
    REPEAT
    {
        mpz_powm_ui(result, base, 5, modulus);
        mpz_gcd(result, result, modulus);
    }
}

static void run_blas(void)
{
    static double a[SIDE * SIDE], b[SIDE * SIDE];
    openblas_set_num_threads(1);
    REPEAT
    {
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, SIDE, SIDE, SIDE, 1, a, SIDE, a, SIDE,
                    0, b, SIDE);
        cblas_dtrmm(CblasRowMajor, CblasLeft, CblasUpper, CblasNoTrans, CblasUnit, SIDE, SIDE / 2,
                    1, a, SIDE, b, SIDE);
        cblas_dnrm2(SIDE * SIDE, b, 1);
    }
}

static void run_zstd(void)
{
    size_t size = ZSTD_compress(packed, sizeof packed, text, sizeof text, 1);
    ZSTD_DCtx *context = ZSTD_createDCtx();
    REPEAT ZSTD_decompressDCtx(context, unpacked, sizeof unpacked, packed, size);
}

static void run_igzip(void)
{
    static struct isal_zstream deflater;
    static struct inflate_state inflater;
    REPEAT
    {
        isal_deflate_stateless_init(&deflater);
        deflater.next_in = text;
        deflater.avail_in = TEXT_BYTES / 4;
        deflater.next_out = packed;
        deflater.avail_out = sizeof packed;
        isal_deflate_stateless(&deflater);
        isal_inflate_init(&inflater);
        inflater.next_in = packed;
        inflater.avail_in = deflater.total_out;
        inflater.next_out = unpacked;
        inflater.avail_out = sizeof unpacked;
        isal_inflate_stateless(&inflater);
    }
}

static void run_jpeg(void)
{
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct encoder = {.err = jpeg_std_error(&errors)};
    jpeg_create_compress(&encoder);
    encoder.image_width = encoder.image_height = SIDE;
    encoder.input_components = 3;
    encoder.in_color_space = JCS_RGB;
    jpeg_set_defaults(&encoder);
    REPEAT
    {
        unsigned char *output = packed;
        unsigned long size = sizeof packed;
        jpeg_mem_dest(&encoder, &output, &size);
        jpeg_start_compress(&encoder, TRUE);
        for (size_t row = 0; row < SIDE; row++)
            jpeg_write_scanlines(&encoder, &(JSAMPROW){text + row * 3 * SIDE}, 1);
        jpeg_finish_compress(&encoder);
    }
}

static void run_x264(void)
{
    x264_param_t settings;
    x264_param_default_preset(&settings, "medium", "zerolatency");
    settings.i_width = settings.i_height = SIDE;
    settings.i_threads = 1;
    settings.i_log_level = X264_LOG_NONE;
    x264_t *encoder = x264_encoder_open(&settings);
    x264_picture_t picture, encoded;
    x264_picture_alloc(&picture, X264_CSP_I420, SIDE, SIDE);
    x264_nal_t *units;
    int count;
    REPEAT
    {
        memcpy(picture.img.plane[0], text + ++picture.i_pts % TEXT_BYTES, SIDE * SIDE * 3 / 2);
        x264_encoder_encode(encoder, &units, &count, &picture, &encoded);
    }
}

static void run_pcre2(void)
{
    int error;
    PCRE2_SIZE offset;
    pcre2_code *pattern = pcre2_compile((PCRE2_SPTR) "(\\w+) (a|b)+\\d{3}$", PCRE2_ZERO_TERMINATED,
                                        0, &error, &offset, NULL);
    pcre2_match_data *match = pcre2_match_data_create_from_pattern(pattern, NULL);
    if (pcre2_jit_compile(pattern, PCRE2_JIT_COMPLETE) == 0)
        REPEAT pcre2_match(pattern, text, TEXT_BYTES / 16, 0, 0, match, NULL);
}

/* A guard page makes it a mapping of its own, which is how the judge tells stacks apart. */
static char *map_fiber_stack(void)
{
    char *room = mmap(NULL, 3UL * FIBER_STACK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(room + FIBER_STACK_BYTES, FIBER_STACK_BYTES, PROT_READ | PROT_WRITE);
    return room + FIBER_STACK_BYTES;
}

static void work_in_fiber(void)
{
    for (int i = 0; i < 4; i++)
        snprintf((char *)packed, sizeof packed, "%d %.20s", i, text);
}

static ucontext_t scheduler, fiber;

static void ucontext_fiber(void)
{
    for (;; swapcontext(&fiber, &scheduler))
        work_in_fiber();
}

static void run_ucontext(void)
{
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = map_fiber_stack(), .ss_size = FIBER_STACK_BYTES};
    makecontext(&fiber, ucontext_fiber, 0);
    REPEAT swapcontext(&scheduler, &fiber);
}

/* Boost.Context's assembly has C linkage. */
typedef struct Transfer {
    void *context;
    void *data;
} Transfer;
Transfer jump_fcontext(void *context, void *data);
void *make_fcontext(void *top, size_t size, void (*function)(Transfer));

static void boost_fiber(Transfer from)
{
    for (;; from = jump_fcontext(from.context, NULL))
        work_in_fiber();
}

static void run_boost(void)
{
    void *context =
        make_fcontext(map_fiber_stack() + FIBER_STACK_BYTES, FIBER_STACK_BYTES, boost_fiber);
    REPEAT context = jump_fcontext(context, NULL).context;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } jobs[] = {
        {"tls-records", run_tls_records},
        {"rsa", run_rsa},
        {"ecdsa", run_ecdsa},
        {"gcrypt", run_gcrypt},
        {"sodium", run_sodium},
        {"gmp", run_gmp},
        {"blas", run_blas},
        {"zstd", run_zstd},
        {"igzip", run_igzip},
        {"jpeg", run_jpeg},
        {"x264", run_x264},
        {"pcre2", run_pcre2},
        {"ucontext", run_ucontext},
        {"boost", run_boost},
    };
    unsigned seed = 1;
    for (size_t i = 0; i < sizeof text; i++)
        text[i] = "aab cdeeefgh 0123"[rand_r(&seed) % 17];
    for (size_t i = 0; argc == 2 && i < sizeof jobs / sizeof *jobs; i++)
        if (strcmp(argv[1], jobs[i].name) == 0)
            jobs[i].run();
    return EXIT_FAILURE;
}
