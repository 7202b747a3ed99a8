using TcpKv.Engine.Interop;

namespace TcpKv.Engine.Models.Polling;

/// <summary>What <see cref="PollingThreads"/> poll for. Several threads may call it at once. It never blocks, and runs no application code.</summary>
internal interface IEventSource
{
    /// <summary>Whether <see cref="Handle"/> has work that no event will announce.</summary>
    bool HasWork { get; }

    /// <summary>Gives the application code that these events make ready to <see cref="PollingThreads.Add"/>. An event may be given twice.</summary>
    void Handle(ReadOnlySpan<EpollEvent> events);

    /// <summary>Makes an event, so that a thread which is waiting does the work that <see cref="HasWork"/> tells of.</summary>
    void Wake();
}
