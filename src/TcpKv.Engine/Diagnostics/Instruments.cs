using System.Diagnostics.Metrics;
using TcpKv.Engine.Core;

namespace TcpKv.Engine.Diagnostics;

/// <summary>Publishes instruments in the meter <c>TcpKv.Engine</c>. That calls the host's listeners, and one that throws costs only its own view.</summary>
internal sealed class Instruments(IMeterFactory? factory) : IDisposable
{
    private const string MeterName = "TcpKv.Engine";

    private readonly Meter _meter = factory?.Create(MeterName) ?? new Meter(MeterName);

    /// <summary>Null if a listener has thrown.</summary>
    public Counter<long>? Counter(string name, string unit, string description)
    {
        Counter<long>? counter = null;
        TelemetryQueue.Guard(() => counter = _meter.CreateCounter<long>(name, unit, description));
        return counter;
    }

    public void Total<T>(string name, Func<T> read, string unit, string description) where T : struct =>
        TelemetryQueue.Guard(() => _meter.CreateObservableCounter(name, read, unit, description));

    public void Totals<T>(string name, Func<IEnumerable<Measurement<T>>> read, string unit, string description) where T : struct =>
        TelemetryQueue.Guard(() => _meter.CreateObservableCounter(name, read, unit, description));

    public void Level<T>(string name, Func<T> read, string unit, string description) where T : struct =>
        TelemetryQueue.Guard(() => _meter.CreateObservableUpDownCounter(name, read, unit, description));

    public void Levels<T>(string name, Func<IEnumerable<Measurement<T>>> read, string unit, string description) where T : struct =>
        TelemetryQueue.Guard(() => _meter.CreateObservableUpDownCounter(name, read, unit, description));

    public void Gauges(string name, Func<IEnumerable<Measurement<double>>> read, string description) =>
        TelemetryQueue.Guard(() => _meter.CreateObservableGauge(name, read, unit: null, description));

    /// <summary>A factory disposes its own meters.</summary>
    public void Dispose()
    {
        if (factory is null) TelemetryQueue.Guard(_meter.Dispose);
    }
}
