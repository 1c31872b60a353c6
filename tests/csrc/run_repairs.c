/* Makes each call of the C API that repairs, for the sanitizers to watch and for emulated CPUs.
 *
 *     run_repairs EXPORT SIGNAL RESULTS
 *
 * SIGNAL holds raw doubles. RESULTS gets as many again for each member of `Results`. Two callers
 * share the model and its two threads, and must agree. Every array has just the promised room. */
#include <math.h>
#include <pthread.h>
#include <shmfast.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(holds) ((holds) ? (void)0 : fail(#holds))

enum Results { REPAIRED, SIGMA, DRAWN, STREAMED, HURRIED, RESULTS };
enum { SHORT_DELAY = 40 };

static shmfast_model* model;
static size_t rows, channels;
static double* samples;

static void fail(const char* what) {
  fprintf(stderr, "not so: %s; the last error: %s\n", what, shmfast_error_message());
  exit(EXIT_FAILURE);
}

static double* room_for(size_t count) { return (double*)calloc(count * channels, sizeof(double)); }

static void repair(size_t count, int draw, double* repaired, double* sigma) {
  shmfast_options options = SHMFAST_DEFAULT_OPTIONS;
  shmfast_distrusted distrusted[1];
  shmfast_details details = {(uint8_t*)malloc(count * channels), sigma, distrusted, 1, 0};
  options.draw = draw;
  CHECK(!shmfast_repair(model, samples, count, channels, &options, repaired, &details));
  for (size_t i = 0; i < count * channels; ++i) {
    CHECK(details.filled[i] || repaired[i] == samples[i] || !isfinite(samples[i]));
  }
  free(details.filled);
}

/* Blocks take turns at each size up to `longest`. */
static void stream(size_t count, double delay, size_t longest, double* repaired) {
  shmfast_options options = SHMFAST_DEFAULT_OPTIONS;
  shmfast_stream* stream;
  options.delay = delay;
  CHECK(!shmfast_stream_open_with(model, channels, &options, &stream));
  size_t pushed = 0, done = 0, written, distrusted;
  for (size_t turn = 0; pushed < count; ++turn, done += written) {
    size_t size = turn * 7919 % longest;
    if (size > count - pushed) size = count - pushed;
    const size_t capacity = size + shmfast_stream_delay(stream);
    double* out = room_for(capacity);
    CHECK(!shmfast_stream_push(stream, samples + pushed * channels, size, out, capacity, &written));
    memcpy(repaired + done * channels, out, written * channels * sizeof *out);
    CHECK((pushed += size) - done - written <= shmfast_stream_delay(stream));
    CHECK(written == 0 || shmfast_stream_filled(stream)[written * channels - 1] <= 1);
    free(out);
  }
  CHECK(!shmfast_stream_finish(stream, repaired + done * channels, count - done, &written));
  CHECK(done + written == count && !shmfast_stream_distrusted(stream, NULL, 0, &distrusted));
  shmfast_stream_free(stream);
}

static void run_all(size_t count, double* results) {
  const size_t size = count * channels;
  const int is_linear = shmfast_model_info(model)->kind == SHMFAST_LINEAR;
  repair(count, 0, results + REPAIRED * size, is_linear ? results + SIGMA * size : NULL);
  if (is_linear) repair(count, 1, results + DRAWN * size, NULL);
  stream(count, -1, 5000, results + STREAMED * size);
  stream(count, SHORT_DELAY, 200, results + HURRIED * size);
}

static void* repair_beside(void* repaired) {
  CHECK(!shmfast_reconstruct(model, samples, rows, channels, (double*)repaired));
  return NULL;
}

int main(int argc, char** argv) {
  CHECK(argc == 4 && !shmfast_load(argv[1], 2, &model));
  channels = shmfast_model_info(model)->channels;
  FILE *in = fopen(argv[2], "rb"), *out = fopen(argv[3], "wb");
  CHECK(in && out && !fseek(in, 0, SEEK_END));
  rows = ftell(in) / sizeof(double) / channels;
  rewind(in);
  samples = room_for(rows);
  CHECK(fread(samples, sizeof(double) * channels, rows, in) == rows);

  for (size_t count = 1; count < 300 && count < rows; count = 4 * count + 1) {
    double* results = room_for(RESULTS * count);
    run_all(count, results);
    free(results);
  }
  double *results = room_for(RESULTS * rows), *beside = room_for(rows);
  run_all(rows, results);
  pthread_t other;
  CHECK(!pthread_create(&other, NULL, repair_beside, beside));
  repair_beside(results);
  CHECK(!pthread_join(other, NULL) && !memcmp(beside, results, rows * channels * sizeof(double)));

  CHECK(fwrite(results, sizeof(double) * channels, RESULTS * rows, out) == RESULTS * rows);
  CHECK(!fclose(in) && !fclose(out));
  free(results), free(beside), free(samples);
  shmfast_model_free(model);
  return EXIT_SUCCESS;
}
