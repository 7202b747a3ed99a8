using System.IO.Pipelines;

namespace TcpKv.AspNetCore.Pipes;

/// <summary>A pipe's writer waits once <paramref name="Pause"/> bytes are unread, until fewer than <paramref name="Resume"/> are.</summary>
internal sealed record Thresholds(long Pause, long Resume)
{
    /// <summary>As Kestrel makes them from a limit: null and zero are none.</summary>
    public static Thresholds From(long? limit)
    {
        var options = new PipeOptions(pauseWriterThreshold: limit ?? 0, resumeWriterThreshold: (limit ?? 0) / 2);
        return new Thresholds(options.PauseWriterThreshold > 0 ? options.PauseWriterThreshold : long.MaxValue, options.ResumeWriterThreshold);
    }
}
