namespace TcpKv.Cli.Compare;

/// <summary>The whole comparison can't go on, through no fault of a model. The rounds so far are kept.</summary>
internal sealed class CompareException(string message) : Exception(message);

/// <summary>A contender can't go on. The message is shown in its row, and the others carry on.</summary>
/// <param name="message">What happened.</param>
/// <param name="output">What a program printed or sent last. It may hold headers and passwords, so no report gets it.</param>
internal sealed class ContenderException(string message, string output = "") : Exception(message)
{
    /// <summary>This system can't run the contender at all, which is no fault of the contender's.</summary>
    public bool IsUnavailable { get; init; }

    /// <summary>The system couldn't run the command's first word, which the message quotes.</summary>
    public bool IsBadCommand { get; init; }

    public string Output => output;
}
