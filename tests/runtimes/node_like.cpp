// Stands in for a Node that does not export the symbols of V8's collector, and collects 7 times.
#include <thread>

namespace node {
void Start() { std::thread([] {}).join(); }
}

#pragma GCC visibility push(hidden)
namespace v8::internal {
namespace Heap {
void PerformGarbageCollection() {}
}
namespace GCTracer {
void StopObservablePause() {}
}
}

int main() {
    node::Start();
    for (int i = 0; i < 7; i++) {
        v8::internal::Heap::PerformGarbageCollection();
        v8::internal::GCTracer::StopObservablePause();
    }
}
