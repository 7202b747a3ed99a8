using System.Text.Json.Serialization;
using TcpKv.Services.Options;

namespace TcpKv.Cli.Load.Scripts;

/// <summary>One exchange of a script.</summary>
/// <param name="Name">Where it is in the script, such as <c>requests[0]</c>.</param>
/// <param name="Send">Empty for a step that only listens.</param>
/// <param name="Expect">The reply, or its start if there is an <paramref name="Until"/>.</param>
/// <param name="Until">Where a reply of unknown length ends, or empty.</param>
/// <param name="Weight">How often it is drawn.</param>
internal sealed record Step(string Name, Pattern Send, Pattern Expect, Pattern Until, double Weight)
{
    public bool HasReply => Expect.Length + Until.Length > 0;
}

/// <summary>How to speak a user's own protocol. docs/scripts.md has the format.</summary>
internal sealed class Script
{
    public const int Version = 1;

    private readonly double[] _cumulativeWeights;

    /// <exception cref="CliException">The text is no script. The message says where.</exception>
    public Script(string name, string text)
    {
        Name = name;
        Text = text;
        (Connect, Requests) = new ScriptParser(name).Parse(text);
        double total = 0;
        _cumulativeWeights = [.. Requests.Select(step => total += step.Weight)];
        LongestReplyPattern = Connect.Concat(Requests).Max(step => Math.Max(step.Expect.Length, step.Until.Length));
    }

    public string Name { get; }

    public string Text { get; }

    [JsonIgnore]
    public Step[] Connect { get; }

    [JsonIgnore]
    public Step[] Requests { get; }

    [JsonIgnore]
    public int LongestReplyPattern { get; }

    /// <exception cref="CliException">The text is no script.</exception>
    /// <exception cref="OptionException">The file can't be read.</exception>
    public static Script Read(string path) => new(path, new TextFile("--Script", path).Read());

    public Step Draw(Random random)
    {
        if (Requests is [Step only])
            return only;

        int found = Array.BinarySearch(_cumulativeWeights, random.NextDouble() * _cumulativeWeights[^1]);
        return Requests[Math.Min(found < 0 ? ~found : found + 1, Requests.Length - 1)];
    }
}
