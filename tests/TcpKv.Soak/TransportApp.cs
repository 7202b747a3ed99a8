using System.Collections.Concurrent;
using System.Diagnostics.Metrics;
using System.Net;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Server.Kestrel.Core;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Logging;

namespace TcpKv.Soak;

/// <summary>An ASP.NET Core app on <c>UseTcpKv()</c> with default settings, which this program also is when it is asked to be.</summary>
internal static class TransportApp
{
    public const string Contender = "Transport";
    public const string Argument = "--ServeTransportApp";
    public const string Started = "Admin listening on";

    public static async Task RunAsync()
    {
        WebApplicationBuilder builder = WebApplication.CreateSlimBuilder();
        builder.Logging.SetMinimumLevel(LogLevel.Error);
        ListenOptions? web = null, admin = null;
        builder.WebHost.UseTcpKv().ConfigureKestrel(kestrel =>
        {
            kestrel.Listen(IPAddress.Loopback, 0, port => web = port);
            kestrel.Listen(IPAddress.Loopback, 0, port => admin = port);
        });
        WebApplication app = builder.Build();
        app.MapGet("/metrics", ReadMetrics);
        app.MapPost("/echo/{sleepMs:int}", EchoAsync);
        app.MapGet("/endless", StreamAsync);
        await app.StartAsync();
        Console.WriteLine($"Web listening on {web!.IPEndPoint}\nAdmin listening on {admin!.IPEndPoint}");

        // It can't outlive the soak.
        _ = Task.Run(Console.In.ReadToEnd).ContinueWith(_ => app.Lifetime.StopApplication(), TaskScheduler.Default);
        await app.WaitForShutdownAsync();
        await app.DisposeAsync();
    }

    private static async Task EchoAsync(HttpContext context, int sleepMs)
    {
        if (sleepMs > 0) Thread.Sleep(sleepMs);
        context.Response.ContentLength = context.Request.ContentLength;
        try
        {
            await context.Request.Body.CopyToAsync(context.Response.Body);
        }
        catch (Exception error) when (error is IOException or OperationCanceledException)
        {
            // The client has left.
            context.Abort();
        }
    }

    private static async Task StreamAsync(HttpContext context)
    {
        byte[] chunk = new byte[64 << 10];
        while (!context.RequestAborted.IsCancellationRequested) await context.Response.Body.WriteAsync(chunk);
    }

    // In the form of our own server's, whose admin connection isn't counted either.
    private static string ReadMetrics()
    {
        var values = new ConcurrentDictionary<string, long>();
        using var listener = new MeterListener { InstrumentPublished = (instrument, all) => all.EnableMeasurementEvents(instrument) };
        listener.SetMeasurementEventCallback<long>((instrument, value, _, _) => values[instrument.Name] = value);
        listener.SetMeasurementEventCallback<int>((instrument, value, _, _) => values[instrument.Name] = value);
        listener.Start();
        listener.RecordObservableInstruments();
        GCMemoryInfo heap = GC.GetGCMemoryInfo();
        return $"""
            tcpkv_connections_open {values["tcpkv.connections.open"] - 1}
            tcpkv_buffers_used_bytes {values["tcpkv.buffers.used"]}
            dotnet_gc_collections_total {GC.CollectionCount(2)}
            dotnet_gc_last_collection_heap_size_bytes {heap.HeapSizeBytes}
            dotnet_gc_last_collection_heap_fragmentation_size_bytes {heap.FragmentedBytes}
            dotnet_gc_last_collection_memory_committed_size_bytes {heap.TotalCommittedBytes}
            """;
    }
}
