using System.Collections.Concurrent;
using Microsoft.Extensions.Logging;

namespace TcpKv.Engine.Tests.Support;

internal sealed class RecordingLog : ILoggerFactory, ILogger
{
    private readonly ConcurrentQueue<string> _lines = new();

    public int Count(string text) => _lines.Count(line => line.Contains(text, StringComparison.Ordinal));

    /// <summary>A running server's events arrive a moment later.</summary>
    public void ExpectOne(string text)
    {
        Wait.Until(() => Count(text) > 0, $"'{text}' in the log");
        Assert.Equal(1, Count(text));
    }

    public void Log<TState>(LogLevel logLevel, EventId eventId, TState state, Exception? exception, Func<TState, Exception?, string> formatter) =>
        _lines.Enqueue(formatter(state, exception));

    public bool IsEnabled(LogLevel logLevel) => true;

    public IDisposable? BeginScope<TState>(TState state) where TState : notnull => null;

    public ILogger CreateLogger(string categoryName) => this;

    public void AddProvider(ILoggerProvider provider) => throw new NotSupportedException();

    public void Dispose() { }
}
