using System.Diagnostics;
using System.Runtime.InteropServices;

namespace TcpKv.Services.Options;

/// <summary>The memory that a server may use, and each bound's default share of it.</summary>
/// <param name="Bytes">What the runtime reports, which follows a container's limit, or what a resource limit leaves.</param>
/// <param name="IsResourceLimit">Whether it comes from <c>ulimit -d</c> or <c>-v</c>, which count what is mapped, used or not.</param>
/// <remarks>
/// The shares come to three quarters at most, with the threads' seven eighths. The rest is for connections, and for
/// garbage that hasn't been collected yet.
/// </remarks>
internal sealed partial record AvailableMemory(long Bytes, bool IsResourceLimit = false)
{
    public const long Mb = 1024 * 1024;

    /// <summary>The runtime, its compiled code, and the ingest log's batches.</summary>
    private const long FixedBytes = 64 * Mb;

    private const long ThreadStackBytes = 1 * Mb;
    private const long ThreadResidentBytes = 128 * 1024;

    /// <summary>The threads that the runtime and the loops will add have stacks of the system's usual size.</summary>
    private static readonly long LaterStacksBytes = (8 + (2 * Environment.ProcessorCount)) * 8 * Mb;

    private enum LinuxLimit
    {
        Data = 2,
        AddressSpace = 9,
    }

    public static AvailableMemory OfThisProcess { get; } = Measure();

    public int StoreMb => ToMb(SharedBytes / 2);

    public int BufferMb => ToMb(SharedBytes / 8);

    public int Threads => (int)Math.Clamp(SharedBytes / 8 / (IsResourceLimit ? ThreadStackBytes : ThreadResidentBytes), 1, int.MaxValue);

    private long SharedBytes => Math.Max(Bytes - FixedBytes, Bytes / 4);

    /// <summary>A server with no store gives that share to its devices.</summary>
    public long DeviceBytes(bool hasStore) => (SharedBytes / 8) + (hasStore ? 0 : SharedBytes / 2);

    /// <summary>The collector knows of a container's limit, but would grow into a resource limit and abort.</summary>
    public void BoundTheHeap()
    {
        if (!IsResourceLimit)
            return;

        AppContext.SetData("GCHeapHardLimit", (ulong)((SharedBytes / 4) + (FixedBytes / 2)));
        GC.RefreshMemoryLimit();
    }

    private static AvailableMemory Measure()
    {
        long runtimeBytes = GC.GetGCMemoryInfo().TotalAvailableMemoryBytes;
        if (!OperatingSystem.IsLinux())
            return new AvailableMemory(runtimeBytes);

        long roomBytes = Math.Min(
            RoomUnder(LinuxLimit.Data, process => process.PrivateMemorySize64),
            RoomUnder(LinuxLimit.AddressSpace, process => process.VirtualMemorySize64));
        return roomBytes < runtimeBytes ? new AvailableMemory(roomBytes, IsResourceLimit: true) : new AvailableMemory(runtimeBytes);
    }

    private static long RoomUnder(LinuxLimit limit, Func<Process, long> usedBytes)
    {
        if (getrlimit(limit, out SoftAndHard limits) != 0 || limits.Soft >= (nuint)nint.MaxValue)
            return long.MaxValue;

        using var process = Process.GetCurrentProcess();
        return Math.Max(0, (long)limits.Soft - usedBytes(process) - LaterStacksBytes);
    }

    private static int ToMb(long bytes) => (int)Math.Clamp(bytes / Mb, 1, int.MaxValue);

    [LibraryImport("libc")]
    private static partial int getrlimit(LinuxLimit resource, out SoftAndHard limits);

    private readonly record struct SoftAndHard(nuint Soft, nuint Hard);
}
