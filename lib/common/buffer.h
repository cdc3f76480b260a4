// Aligned, uninitialised scratch memory.

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

namespace aiemusic {

inline constexpr size_t kLineBytes = 64;  // of the cache, and of the widest vector

inline std::byte* AlignedUp(std::byte* place) {
  return place + -reinterpret_cast<uintptr_t>(place) % kLineBytes;
}

// While one lives, its thread's buffers lie side by side in it, as far as they fit. That spares a
// short call dozens of trips to the heap. Those buffers must not outlive it.
class Arena {
 public:
  Arena() : outer_(std::exchange(current_, this)) {}
  Arena(const Arena&) = delete;
  ~Arena() { current_ = outer_; }

  // Null if there is no arena, or no room in it.
  static std::byte* Take(size_t bytes) {
    Arena* arena = current_;
    if (!arena || arena->next_ - arena->block_.get() + bytes + kLineBytes > kBytes) return nullptr;
    return std::exchange(arena->next_, AlignedUp(arena->next_ + bytes));
  }

 private:
  static constexpr size_t kBytes = 1 << 20;
  static inline thread_local Arena* current_ = nullptr;

  Arena* outer_;
  std::unique_ptr<std::byte[]> block_{new std::byte[kBytes]};
  std::byte* next_ = AlignedUp(block_.get());
};

template <typename Item>
class Buffer {
 public:
  explicit Buffer(size_t count) : items_(Arena::Take(count * sizeof(Item))) {
    if (items_) return;
    block_.reset(new std::byte[count * sizeof(Item) + kLineBytes]);
    items_ = AlignedUp(block_.get());
  }

  operator Item*() const { return reinterpret_cast<Item*>(items_); }

 private:
  std::byte* items_;
  std::unique_ptr<std::byte[]> block_;
};

}  // namespace aiemusic
