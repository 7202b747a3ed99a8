using System.Runtime.CompilerServices;
using System.Runtime.Intrinsics.X86;

namespace TcpKv.Storage.Store;

/// <summary>Starts loading memory that is about to be needed.</summary>
internal static unsafe class CpuCache
{
    /// <summary>Whether <see cref="Prefetch"/> is harmless at an address that isn't mapped.</summary>
    public static bool ToleratesAnyAddress => Sse.IsSupported;

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public static void Prefetch(void* address)
    {
        // .NET has no prefetch instruction for arm64. Loads whose results nothing waits for overlap there too.
        if (Sse.IsSupported)
            Sse.Prefetch0(address);
        else
            _ = Volatile.Read(ref *(byte*)address);
    }
}
