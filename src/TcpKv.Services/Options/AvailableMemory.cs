using System.Diagnostics;
using System.Runtime.InteropServices;

namespace TcpKv.Services.Options;

/// <summary>The memory that a server may use, and each bound's default share of it.</summary>
/// <param name="Bytes">What the runtime reports, which follows a container's limit, or what a resource limit leaves.</param>
/// <param name="IsResourceLimit">Whether it comes from <c>ulimit -d</c> or <c>-v</c>, which count what is mapped, used or not.</param>
/// <remarks>
/// The shares come to three quarters at most, or to seven eighths with the threads' share. The rest is for connections, and for
/// garbage that hasn't been collected yet.
/// </remarks>
internal sealed partial record AvailableMemory(long Bytes, bool IsResourceLimit = false)
{
    public const long Mb = 1024 * 1024;

    /// <summary>What the runtime, its compiled code and the ingest log's batches take, whatever the load.</summary>
    private const long FixedBytes = 64 * Mb;

    private const long ThreadStackBytes = 1 * Mb;
    private const long ThreadResidentBytes = 128 * 1024;

    /// <summary>The part of a thread's memory that is on the heap: mostly the receive buffers that the array pool keeps for each thread.</summary>
    private const long ThreadHeapBytes = 72 * 1024;

    /// <summary>The threads that the runtime and the loops will add have stacks of the system's usual size.</summary>
    private static readonly long LaterStacksBytes = (8 + (2 * Environment.ProcessorCount)) * 8 * Mb;

    private enum LinuxLimit
    {
        Data = 2,
        AddressSpace = 9,
    }

    public static AvailableMemory OfThisProcess { get; } = Measure();

    /// <summary>What the process may use as a whole. It is more than <see cref="Bytes"/> where only the heap was given a limit.</summary>
    public long ProcessBytes { get; init; } = Bytes;

    public int StoreMb => ToMb(SharedBytes / 2);

    public int BufferMb => ToMb(SharedBytes / 8);

    /// <summary>Stacks are outside the heap, so a limit on the heap alone leaves room for more threads.</summary>
    public int Threads => (int)Math.Clamp(
        Math.Min(LessFixed(ProcessBytes) / 8 / (IsResourceLimit ? ThreadStackBytes : ThreadResidentBytes), SharedBytes / 4 / ThreadHeapBytes), 1, int.MaxValue);

    private long SharedBytes => LessFixed(Bytes);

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
        GCMemoryInfo runtime = GC.GetGCMemoryInfo();
        long runtimeBytes = runtime.TotalAvailableMemoryBytes;

        // The collector's threshold for high load follows the container or the machine, whatever the heap's limit.
        // Three quarters of it is taken, which is also the share of a container that the runtime gives the heap.
        var reported = new AvailableMemory(runtimeBytes) { ProcessBytes = Math.Max(runtimeBytes, runtime.HighMemoryLoadThresholdBytes / 4 * 3) };
        if (!OperatingSystem.IsLinux())
            return reported;

        long roomBytes = Math.Min(
            RoomUnder(LinuxLimit.Data, process => process.PrivateMemorySize64),
            RoomUnder(LinuxLimit.AddressSpace, process => process.VirtualMemorySize64));
        return roomBytes < runtimeBytes ? new AvailableMemory(roomBytes, IsResourceLimit: true) : reported;
    }

    private static long RoomUnder(LinuxLimit limit, Func<Process, long> usedBytes)
    {
        if (getrlimit(limit, out SoftAndHard limits) != 0 || limits.Soft >= (nuint)nint.MaxValue)
            return long.MaxValue;

        using var process = Process.GetCurrentProcess();
        return Math.Max(0, (long)limits.Soft - usedBytes(process) - LaterStacksBytes);
    }

    private static long LessFixed(long bytes) => Math.Max(bytes - FixedBytes, bytes / 4);

    private static int ToMb(long bytes) => (int)Math.Clamp(bytes / Mb, 1, int.MaxValue);

    [LibraryImport("libc")]
    private static partial int getrlimit(LinuxLimit resource, out SoftAndHard limits);

    private readonly record struct SoftAndHard(nuint Soft, nuint Hard);
}
