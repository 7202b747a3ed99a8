namespace TcpKv.Engine;

/// <summary>Where an ASP.NET Core application's code runs when the engine is Kestrel's transport.</summary>
public enum Dispatch
{
    /// <summary>On the thread pool, as on Kestrel's own sockets.</summary>
    ThreadPool,

    /// <summary>On the thread that received the bytes. Code that blocks holds up other connections.</summary>
    Inline,

    /// <summary>
    /// On the thread that received the bytes, if another thread is still free to receive, and otherwise on the thread pool.
    /// On a model other than <see cref="IoModel.MultiLoop"/>, requests always begin on the thread pool.
    /// </summary>
    Auto,
}
