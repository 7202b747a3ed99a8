using System.Diagnostics.Metrics;
using Microsoft.Extensions.DependencyInjection;

namespace TcpKv.AspNetCore.Tests.Support;

/// <summary>One app's <c>tcpkv.dispatch</c> counters.</summary>
internal sealed class DispatchCounts : IDisposable
{
    private readonly MeterListener _listener = new();
    private long _handOffs;
    private long _onLoop;
    private long _onPool;

    public DispatchCounts(TestApp app)
    {
        IMeterFactory meters = app.App.Services.GetRequiredService<IMeterFactory>();
        _listener.InstrumentPublished = (instrument, listener) =>
        {
            if (instrument.Meter.Scope == meters && instrument.Name.StartsWith("tcpkv.dispatch.", StringComparison.Ordinal))
                listener.EnableMeasurementEvents(instrument);
        };
        _listener.SetMeasurementEventCallback<long>((_, count, tags, _) =>
            Interlocked.Add(ref tags.IsEmpty ? ref _handOffs : ref "loop".Equals(tags[0].Value) ? ref _onLoop : ref _onPool, count));
        _listener.Start();
    }

    public long HandOffs => Volatile.Read(ref _handOffs);

    public long OnLoop => Volatile.Read(ref _onLoop);

    public long OnPool => Volatile.Read(ref _onPool);

    public void Dispose() => _listener.Dispose();
}
