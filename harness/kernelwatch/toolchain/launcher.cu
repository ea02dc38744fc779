// Compiled after a family's source, with KERNELWATCH_LAUNCHER naming its launcher. It gives every
// library the same way in, and states the launcher's parameters where they can be read without
// running any of its code.
#ifdef KERNELWATCH_LAUNCHER
#include <cstdio>
#include <exception>
#include <tuple>
#include <type_traits>
#include <utility>

namespace kernelwatch_glue {

template <class Function>
struct Launcher;

template <class Result, class... Parameter>
struct Launcher<Result(Parameter...)> {
  static constexpr size_t kCount = sizeof...(Parameter) - (sizeof...(Parameter) > 0);
  template <size_t I>
  using At = typename std::tuple_element<I, std::tuple<Parameter..., void>>::type;

  static_assert(std::is_same<At<kCount>, cudaStream_t>::value,
                "the launcher's last parameter must be a cudaStream_t");
  static_assert(std::is_void<Result>::value || std::is_enum<Result>::value ||
                    (std::is_integral<Result>::value && !std::is_same<Result, bool>::value),
                "the launcher must return void, or an integer or enum that is 0 for success");

  static_assert(std::is_same<std::tuple<Parameter...>, std::tuple<std::decay_t<Parameter>...>>::value,
                "the launcher must take its parameters by value");

  struct Widths {
    unsigned bytes[sizeof...(Parameter)] = {sizeof(Parameter)...};
  };

  template <size_t... I>
  static Result call(void** arguments, cudaStream_t stream, std::index_sequence<I...>) {
    return ::KERNELWATCH_LAUNCHER(*static_cast<std::decay_t<At<I>>*>(arguments[I])..., stream);
  }

  template <class R = Result>
  static std::enable_if_t<std::is_void<R>::value, long> status(void** arguments, cudaStream_t s) {
    call(arguments, s, std::make_index_sequence<kCount>{});
    return 0;
  }

  template <class R = Result>
  static std::enable_if_t<!std::is_void<R>::value, long> status(void** arguments, cudaStream_t s) {
    return static_cast<long>(call(arguments, s, std::make_index_sequence<kCount>{}));
  }
};

template <class Result, class... Parameter>
Launcher<Result(Parameter...)> of(Result (*)(Parameter...));  // which drops a noexcept

using This = decltype(of(&::KERNELWATCH_LAUNCHER));

}  // namespace kernelwatch_glue

extern "C" kernelwatch_glue::This::Widths const kernelwatch_widths{};

// `arguments` holds the address of each value. Returns 0, or 1 with the reason in `why`.
extern "C" int kernelwatch_launch(void** arguments, cudaStream_t stream, char* why, size_t room) {
  try {
    long const status = kernelwatch_glue::This::status(arguments, stream);
    cudaError_t const error = cudaGetLastError();
    if (error != cudaSuccess)
      snprintf(why, room, "%s: %s", cudaGetErrorName(error), cudaGetErrorString(error));
    else if (status != 0)
      snprintf(why, room, "the launcher returned %ld", status);
    return error != cudaSuccess || status != 0;
  } catch (std::exception const& error) {
    snprintf(why, room, "the launcher threw: %s", error.what());
    return 1;
  }
}
#endif
