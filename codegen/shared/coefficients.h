// Written by fit.py. Each table has a row for f32 and one for f64, lowest power first.
#pragma once

#include "codegen/shared/real.h"

// exp(r) = 1 + r + r^2 P(r). Relative error 1.5e-08 and 1.0e-17.
static const coefficients EXP_SERIES[2] = {
    {6,
     {0x1.00000cp-1, 0x1.555512p-3, 0x1.5549ep-5, 0x1.112726p-7, 0x1.71c358p-10, 0x1.9bad2cp-13}},
    {12,
     {0x1.ffffffffffff3p-2, 0x1.55555555555b6p-3, 0x1.5555555556947p-5, 0x1.111111110831fp-7,
      0x1.6c16c169c0d35p-10, 0x1.a01a01b220009p-13, 0x1.a01a0580ea013p-16, 0x1.71de2a1493102p-19,
      0x1.27e1ca99e1261p-22, 0x1.ae71233994ed7p-26, 0x1.217a605691c7p-29, 0x1.5e722370f1e35p-33}}};

// expm1(r) = r + r^2 P(r). Relative error 1.4e-08 and 3.0e-19.
static const coefficients EXPM1_SERIES[2] = {
    {5, {0x1.fffffep-2, 0x1.5554bp-3, 0x1.555716p-5, 0x1.12278ep-7, 0x1.6b7332p-10}},
    {11,
     {0x1p-1, 0x1.5555555555559p-3, 0x1.555555555554dp-5, 0x1.111111110f65ap-7,
      0x1.6c16c16c1ab07p-10, 0x1.a01a01afffdd1p-13, 0x1.a01a018e07dfap-16, 0x1.71ddf81be456ep-19,
      0x1.27e51354a62f3p-22, 0x1.af5f1186578e2p-26, 0x1.1f19f8d79bda7p-29}}};

// 2 atanh(s) = 2 s + s^3 P(s^2). Relative error 8.0e-10 and 1.2e-18.
static const coefficients LOG_SERIES[2] = {
    {3, {0x1.55557ap-1, 0x1.995edap-2, 0x1.31dfeap-2}},
    {7,
     {0x1.5555555555592p-1, 0x1.999999997ff74p-2, 0x1.24924941d9f6fp-2, 0x1.c71c521b4fb48p-3,
      0x1.74663b6041805p-3, 0x1.39a2128b5b7fcp-3, 0x1.2f020b949522p-3}}};

// 2 atanh(s) = 2 s + 2/3 s^3 + s^5 P(s^2). Relative error 1.1e-20.
static const coefficients LONG_LOG_SERIES[2] = {
    {0, {0}},
    {7,
     {0x1.9999999999b2fp-2, 0x1.2492492457f5ap-2, 0x1.c71c722d39516p-3, 0x1.745ce9f2c7911p-3,
      0x1.3b1ee948c6a06p-3, 0x1.0f802932987dap-3, 0x1.0e40656876869p-3}}};

// tanh(r) = r + r^3 P(r^2). Relative error 1.7e-10 and 4.1e-18.
static const coefficients TANH_SERIES[2] = {
    {3, {-0x1.55554ep-2, 0x1.1105a4p-3, -0x1.afe2ep-5}},
    {6,
     {-0x1.55555555554bdp-2, 0x1.11111110e0d4cp-3, -0x1.ba1ba11753e33p-5, 0x1.664eca2320fabp-6,
      -0x1.223c86493f50bp-7, 0x1.c387231b62428p-9}}};

// sin(r) = r + r^3 P(r^2). Relative error 4.2e-09 and 4.4e-18.
static const coefficients SIN_SERIES[2] = {
    {3, {-0x1.555544p-3, 0x1.1106c4p-7, -0x1.991ad2p-13}},
    {6,
     {-0x1.5555555555546p-3, 0x1.111111110f427p-7, -0x1.a01a019b88827p-13, 0x1.71de3501482a8p-19,
      -0x1.ae5e099695b2ep-26, 0x1.5d7821f78f935p-33}}};

// cos(r) = 1 + r^2 P(r^2). Relative error 1.6e-10 and 6.8e-20.
static const coefficients COS_SERIES[2] = {
    {4, {-0x1p-1, 0x1.555548p-5, -0x1.6c0b12p-10, 0x1.999f4ep-16}},
    {7,
     {-0x1p-1, 0x1.5555555555549p-5, -0x1.6c16c16c14bd1p-10, 0x1.a01a019c253bcp-16,
      -0x1.27e4f7a532354p-22, 0x1.1ee9a7dc7de73p-29, -0x1.8f8b90c351752p-37}}};

// atan(t) = t + t^3 P(t^2). Relative error 1.7e-08 and 4.6e-18.
static const coefficients ATAN_SERIES[2] = {
    {8,
     {-0x1.5554dcp-2, 0x1.9978eep-3, -0x1.230abp-3, 0x1.b4dfdcp-4, -0x1.3553f6p-4, 0x1.61f768p-5,
      -0x1.0c243p-6, 0x1.7ec274p-9}},
    {20, {-0x1.5555555555526p-2,  0x1.99999999955bap-3,  -0x1.249249237f7a2p-3,
          0x1.c71c717fd9949p-4,   -0x1.745d11af49d58p-4, 0x1.3b1366a54a388p-4,
          -0x1.110e518c6ea25p-4,  0x1.e1bbab9551a92p-5,  -0x1.ae5e8b86f82d6p-5,
          0x1.82db313750667p-5,   -0x1.59a4f6f76fb6bp-5, 0x1.2c306d5885c9bp-5,
          -0x1.ea00ddb32118ap-6,  0x1.684574fcb17f8p-6,  -0x1.c7a0a84babce3p-7,
          0x1.d7d1b7d69a6eap-8,   -0x1.7a5391ed700a5p-9, 0x1.b420639853ea6p-11,
          -0x1.3f57a2f0ec257p-13, 0x1.bc2439f950817p-17}}};

// cbrt(a) = P(a), roughly. Relative error 1.9e-03 and 1.9e-03.
static const coefficients CBRT_SERIES[2] = {
    {5, {0x1.c577bcp-2, 0x1.cd38f4p-1, -0x1.e7f644p-2, 0x1.3c513cp-3, -0x1.4305dp-6}},
    {5,
     {0x1.c577bc6c7307dp-2, 0x1.cd38f3b68ffeep-1, -0x1.e7f6450b3f8dbp-2, 0x1.3c513d917e312p-3,
      -0x1.4305d287a275dp-6}}};

// erf(x) = A / (A + B), where A = x + x^2 P(x). Relative error 2.6e-08 and 2.5e-17.
static const coefficients ERF_A[2] = {
    {7,
     {-0x1.df7db4p-2, 0x1.ab359ep-3, 0x1.9fd472p-8, 0x1.0ce994p-8, 0x1.30f244p-10, 0x1.4ff5d4p-10,
      0x1.1d8892p-13}},
    {24, {-0x1.c3b78b9f68887p-2,  0x1.11e4c16a874abp-2,   -0x1.35c5e9f4b3287p-10,
          0x1.1b6619623a8ep-6,    0x1.f2d1f52c6f102p-9,   0x1.f9be8be15642fp-9,
          0x1.66e56ef91d1b4p-12,  0x1.c516e9bcd99eep-13,  0x1.9d13399a93076p-13,
          -0x1.0943454be8415p-16, 0x1.291fdd726b00dp-16,  -0x1.6f0aec4c0bd0ap-18,
          0x1.d792142896e2cp-17,  -0x1.e7b78094ba02dp-17, 0x1.7f6c0a6a75176p-17,
          -0x1.c5149bf3b9c4fp-18, 0x1.aa12627556813p-19,  -0x1.3cdc86da2a816p-20,
          0x1.73111c14c42c3p-22,  -0x1.4da2612a4639ap-24, 0x1.bd2e879972d35p-27,
          -0x1.9c7e0322c4f09p-30, 0x1.d7f877f43824dp-34,  -0x1.de8e1d700748cp-39}}};

// B = P(x).
static const coefficients ERF_B[2] = {
    {7,
     {0x1.c5bf891b4ef6bp-1, -0x1.6a3c1cp+0, 0x1.e5a946p-1, -0x1.5db99cp-2, 0x1.1d211ep-4,
      -0x1.f2c36cp-8, 0x1.6d5c0cp-12}},
    {10,
     {0x1.c5bf891b4ef6bp-1, -0x1.6414b83df52c2p+0, 0x1.f2794bd5c246bp-1, -0x1.98683e90b9418p-2,
      0x1.af9ad2cad7a97p-4, -0x1.310749d38abe5p-6, 0x1.204bf171f7d5bp-9, -0x1.5f5a0fd58dfa5p-13,
      0x1.f4f56842011e1p-18, -0x1.3e4d5f6c480cap-23}}};

// Where the fit ends, at 1.
static const coefficients ERF_LIMIT[2] = {{1, {0x1p+2}}, {1, {0x1.8p+2}}};

// log(2), as a sum.
static const coefficients LN2_PARTS[2] = {{2, {0x1.62e42ep-1, 0x1.efa39ep-25}},
                                          {2, {0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56}}};

// pi / 2, as a sum.
static const coefficients HALF_PI_PARTS[2] = {
    {3, {0x1.921fb4p+0, 0x1.4442dp-24, 0x1.846988p-48}},
    {3, {0x1.921fb54442d18p+0, 0x1.1a62633145c06p-54, 0x1.c1cd129024e08p-107}}};

// 2 / pi in base 2^64, from its integer part on.
static const uint64_t TWO_OVER_PI[20] = {
    0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041,
    0xfe5163abdebbc561, 0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e,
    0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b,
    0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab};
