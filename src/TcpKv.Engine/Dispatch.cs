namespace TcpKv.Engine;

/// <summary>Where an ASP.NET Core application's code runs when the engine is Kestrel's transport.</summary>
public enum Dispatch
{
    /// <summary>On the thread pool, so that an application which blocks stays correct.</summary>
    ThreadPool,

    /// <summary>On the thread that received the bytes. It is cheaper, but code that blocks holds up other connections.</summary>
    Inline,
}
