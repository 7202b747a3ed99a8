namespace TcpKv.Engine.Core;

/// <summary>A loop that has connections queued, and may be asleep.</summary>
internal interface IWakeable
{
    void Wake();
}
