// C starts its generators from a fixed seed, so every instance would draw the same numbers. Every
// build links these in their place. They seed on first use, unless the policy has chosen a seed.

#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

int __real_rand(void);
void __real_srand(unsigned seed);
long __real_random(void);
void __real_srandom(unsigned seed);

static bool is_rand_seeded, is_random_seeded;

static unsigned fresh_seed(void) {
  unsigned seed;
  if (getentropy(&seed, sizeof seed) != 0) {
    abort();
  }
  return seed;
}

void __wrap_srand(unsigned seed) {
  is_rand_seeded = true;
  __real_srand(seed);
}

int __wrap_rand(void) {
  if (!is_rand_seeded) {
    __wrap_srand(fresh_seed());
  }
  return __real_rand();
}

void __wrap_srandom(unsigned seed) {
  is_random_seeded = true;
  __real_srandom(seed);
}

long __wrap_random(void) {
  if (!is_random_seeded) {
    __wrap_srandom(fresh_seed());
  }
  return __real_random();
}
