using System.Diagnostics.Tracing;
using Microsoft.Diagnostics.NETCore.Client;

namespace TcpKv.Soak;

/// <summary>
/// What a server holds once its clients have left. Resident memory alone says little: with default settings the collector
/// keeps as much free room as it sees fit. So the live objects and what lies outside the heap are read apart.
/// </summary>
/// <param name="LiveMb">The live objects, apart from the buffers that wait in pools.</param>
/// <param name="NativeMb">The resident memory outside the heap.</param>
/// <param name="Descriptors">The open file descriptors.</param>
internal readonly record struct Sample(double LiveMb, double NativeMb, int Descriptors)
{
    private const double BytesPerMb = 1024 * 1024;
    private const long CollectHeapKeyword = 0x800000;

    public IReadOnlyDictionary<string, long> BytesByPool { get; private init; } = new Dictionary<string, long>();

    public double PooledMb => BytesByPool.Values.Sum() / BytesPerMb;

    public string Pools => string.Join(", ", BytesByPool.Select(pool => $"{pool.Value / BytesPerMb:F1} MB in {pool.Key}"));

    public static Sample Take(ServerProcess server)
    {
        // A trace with this keyword begins with a full collection.
        var runtime = new EventPipeProvider("Microsoft-Windows-DotNETRuntime", EventLevel.Informational, CollectHeapKeyword);
        double before = CountFullCollections();
        using (EventPipeSession trace = new DiagnosticsClient(server.Process.Id).StartEventPipeSession(runtime, requestRundown: false, circularBufferMB: 1))
        {
            Task drained = trace.EventStream.CopyToAsync(Stream.Null);
            Wait.Until(() => CountFullCollections() > before, "a full collection");
            trace.Stop();
            drained.WaitAsync(Wait.Limit).GetAwaiter().GetResult();
        }

        server.Process.Refresh();
        double live = server.Metric("dotnet_gc_last_collection_heap_size_bytes") - server.Metric("dotnet_gc_last_collection_heap_fragmentation_size_bytes");
        double native = server.Process.WorkingSet64 - server.Metric("dotnet_gc_last_collection_memory_committed_size_bytes");
        SortedDictionary<string, long> pools = BufferPools.Measure(server.Process.Id);
        return new Sample((live - pools.Values.Sum()) / BytesPerMb, native / BytesPerMb, server.Process.HandleCount) { BytesByPool = pools };

        double CountFullCollections() => server.Metric("dotnet_gc_collections_total", "gen2");
    }

    public static Sample Median(IEnumerable<Sample> three) => new(
        three.Select(sample => sample.LiveMb).Order().ElementAt(1),
        three.Select(sample => sample.NativeMb).Order().ElementAt(1),
        three.Select(sample => sample.Descriptors).Order().ElementAt(1));

    public override string ToString() => $"{LiveMb:F1} MB live, {NativeMb:F1} MB outside the heap, {Descriptors} descriptors";
}
