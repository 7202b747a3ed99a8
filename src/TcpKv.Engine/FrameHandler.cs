using TcpKv.Engine.Core;

namespace TcpKv.Engine;

/// <summary>
/// A protocol's side of one connection. The engine makes one handler per connection and never calls it from two
/// threads at once. A call must not block, since its thread may serve thousands of other connections.
/// An exception closes this connection alone, after the replies already written.
/// </summary>
/// <remarks>
/// A handler that is <see cref="IDisposable"/> is disposed right after <see cref="OnClose"/>. One that is
/// <see cref="IAsyncDisposable"/> is disposed on the thread pool, once its pending replies have ended or 10 seconds have passed.
/// </remarks>
public abstract class FrameHandler
{
    /// <summary>What the watchdog blames when a call blocks. It asks from its own thread.</summary>
    internal virtual string BlockingCode => GetType().ToString();

    internal virtual string BlockingAdvice => "give slow work to Outbox.WriteWhenReady";

    /// <summary>For a handler that always owes replies: whether it can do nothing until the peer sends more.</summary>
    internal virtual bool WaitsForInput => false;

    /// <summary>The services that were made for this connection alone.</summary>
    internal IAsyncDisposable? Scope { get; set; }

    /// <summary>Whether it is disposed by a <see cref="Cleanup"/>, and not at once as the connection closes.</summary>
    internal virtual bool EndsLater => this is IAsyncDisposable;

    /// <summary>
    /// A drain's last frame has ended. True keeps the input open for a call that may read what follows it,
    /// until <see cref="Outbox.ReleaseDrain"/>.
    /// </summary>
    internal virtual bool TryHoldDrain() => false;

    internal virtual Task EndAsync(Cleanup cleanup) => cleanup.DisposeElsewhereAsync();

    /// <summary>Called first, before any input. A greeting is written here.</summary>
    public virtual void OnConnect(ref Outbox outbox) { }

    /// <summary>Handles one frame, or a bounded batch, from the start of <paramref name="input"/>.</summary>
    /// <param name="input">Every byte received and not yet used. Never empty, and valid only during this call.</param>
    /// <param name="outbox">Where replies go.</param>
    /// <returns>The number of bytes used. 0 asks for more input, which then comes joined to these bytes.</returns>
    public abstract int OnReceive(ReadOnlySpan<byte> input, ref Outbox outbox);

    /// <summary>
    /// A hint, which most handlers ignore. A model that receives for many connections at once shows each handler its bytes
    /// before any is handled, so that their cache misses can overlap. Start loading memory here, and change nothing.
    /// </summary>
    /// <param name="input">Bytes that are about to be received. They may begin or end inside a frame.</param>
    /// <param name="pass">0 for every connection, then 1: load an index in the first pass, and what it points to in the second.</param>
    public virtual void Prefetch(ReadOnlySpan<byte> input, int pass) { }

    /// <summary>The time given to <see cref="Outbox.SetTimer"/> has passed. Held back while the outbox is full.</summary>
    public virtual void OnTimer(ref Outbox outbox) { }

    /// <summary>
    /// The socket has taken the earlier output, and <see cref="Outbox.RequestWritable"/> asked for this call.
    /// Write the next part of a large reply: up to about 64 KiB leaves room for reading to go on.
    /// </summary>
    public virtual void OnWritable(ref Outbox outbox) { }

    /// <summary>
    /// <see cref="ConnectionHandle.Wake"/> was called, once or several times. Held back while the outbox is full.
    /// </summary>
    public virtual void OnWake(ref Outbox outbox) { }

    /// <summary>
    /// The server has begun to stop: called once, before <see cref="OnFinish"/>, unless the connection is already closing for
    /// another reason. Write the protocol's goodbye here, and set <see cref="Outbox.IsInConversation"/> if the peer must answer it.
    /// </summary>
    public virtual void OnDrain(ref Outbox outbox) { }

    /// <summary>
    /// No more input will come: called once before every orderly close, whether the peer, the handler, a time-out or
    /// a drain began it. The close waits for owed replies, so the other calls go on until there are none.
    /// </summary>
    public virtual void OnFinish(ref Outbox outbox) { }

    /// <summary>Called last, exactly once, however the connection ended.</summary>
    public virtual void OnClose(CloseInfo info) { }
}
