using System.Diagnostics;
using System.Globalization;
using TcpKv.Services.Heartbeat;
using TcpKv.Storage.Store;

namespace TcpKv.Benchmarks.Footprint;

/// <summary>What BenchmarkDotNet's averages can't show: the store's resident memory, and its longest pause.</summary>
internal static class StoreFootprint
{
    private const int Mb = 1 << 20;
    private const int MillionDevices = 1_000_000;
    private const int GrowthKeys = 10_000_000;

    // A store gives its pages back only when collected, which would shrink the process during a later measurement.
    private static readonly List<object> Measured = [];

    public static void Run()
    {
        // Leaves the JIT's memory and pauses out of the figures.
        Fill(Keep(new KeyValueStore(256 * Mb)), new byte[32]);
        Keep(new DeviceTable(1, TimeSpan.Zero, TimeProvider.System)).TryRecord("warm-up"u8);

        MeasureDevices();
        foreach (int limitMb in (int[])[16, 256])
        {
            foreach (int valueBytes in (int[])[32, 255, 5000, Mb])
                MeasureFullStore(limitMb, valueBytes);
        }

        MeasureGrowth();
    }

    private static void MeasureDevices()
    {
        long before = Environment.WorkingSet;
        var devices = Keep(new DeviceTable(10 * MillionDevices, TimeSpan.FromSeconds(90), TimeProvider.System));
        Span<byte> id = stackalloc byte[16];
        for (int number = 0; number < MillionDevices; number++)
            devices.TryRecord(Numbered(id, number));

        double residentMb = MegabytesSince(before);
        devices.CountByStatus();
        long start = Stopwatch.GetTimestamp();
        (long online, long offline) = devices.CountByStatus();
        Console.WriteLine($"{online + offline:N0} devices with 16-character ids: {residentMb:F1} MB resident, counted in {Stopwatch.GetElapsedTime(start).TotalMilliseconds:F0} ms");
    }

    private static void MeasureFullStore(int limitMb, int valueBytes)
    {
        byte[] value = new byte[valueBytes];
        Array.Fill(value, (byte)1);
        long before = Environment.WorkingSet;
        int count = Fill(Keep(new KeyValueStore((long)limitMb * Mb)), value);
        double residentMb = MegabytesSince(before);
        Console.WriteLine($"MaxMemoryMb {limitMb}, full of {valueBytes:N0}-byte values: {count:N0} keys, {residentMb:F1} MB resident ({residentMb / limitMb:P0} of the limit)");
    }

    private static void MeasureGrowth()
    {
        var store = Keep(new KeyValueStore(2048L * Mb));
        Span<byte> key = stackalloc byte[32];
        TimeSpan longest = default;
        TimeSpan longestOnCpu = default;
        TimeSpan cpuSoFar = ThreadClock.Read();
        int overOneMs = 0;
        for (int number = 0; number < GrowthKeys; number++)
        {
            Numbered(key, number);
            long start = Stopwatch.GetTimestamp();
            store.TryWrite(key, key);
            TimeSpan took = Stopwatch.GetElapsedTime(start);
            TimeSpan tookOnCpu = ThreadClock.Read() - cpuSoFar;
            cpuSoFar += tookOnCpu;
            longest = took > longest ? took : longest;
            longestOnCpu = tookOnCpu > longestOnCpu ? tookOnCpu : longestOnCpu;
            overOneMs += took.TotalMilliseconds > 1 ? 1 : 0;
        }

        string onCpu = OperatingSystem.IsLinux() ? $", {longestOnCpu.TotalMilliseconds:F2} ms of thread CPU time" : "";
        Console.WriteLine($"Growth to {store.Count:N0} keys ({store.ResidentBytes / Mb} MB): longest write {longest.TotalMilliseconds:F2} ms by the clock{onCpu}; {overOneMs} over 1 ms");
    }

    /// <summary>Writes 32-byte keys until one is refused, and returns how many went in.</summary>
    private static int Fill(KeyValueStore store, byte[] value)
    {
        Span<byte> key = stackalloc byte[32];
        int count = 0;
        while (store.TryWrite(Numbered(key, count), value))
            count++;
        return count;
    }

    private static Span<byte> Numbered(Span<byte> key, int number)
    {
        key.Fill((byte)'k');
        ((uint)number).TryFormat(key, out _, default, CultureInfo.InvariantCulture);
        return key;
    }

    private static double MegabytesSince(long residentBytes) => (double)(Environment.WorkingSet - residentBytes) / Mb;

    private static T Keep<T>(T table) where T : class
    {
        Measured.Add(table);
        return table;
    }
}
