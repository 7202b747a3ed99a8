namespace TcpKv.Wire;

/// <summary>The whole messages that <see cref="IngestFrame.Scan"/> found at the start of its input.</summary>
/// <param name="Bytes">Their size, headers included.</param>
/// <param name="Count">How many there are.</param>
/// <param name="LastId">The id of the last one; 0 if there is none.</param>
/// <param name="IsNextTooLarge">Whether the header after them declares a payload over the limit.</param>
public readonly record struct IngestRun(int Bytes, int Count, ulong LastId, bool IsNextTooLarge);
