namespace TcpKv.AspNetCore.Pipes;

/// <summary>The engine's side of a connection's two pipes. Any thread may call it, but not under a pipe's gate.</summary>
internal interface IPipeOwner
{
    /// <summary>Output was flushed or completed.</summary>
    void OnOutput();

    /// <summary>Input was used, so that reading can go on or memory came free.</summary>
    void OnInputUsed();

    void Abort(Exception reason);
}
