namespace TcpKv.Engine.Core;

/// <summary>A loop that has turns queued, and may be asleep.</summary>
internal interface IWakeable
{
    void Wake();
}
